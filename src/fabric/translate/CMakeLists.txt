set(CMAKE_UNITY_BUILD OFF)
find_package(simdjson REQUIRED)
linegate_module(translate STANDARD 20 USES linegate::dialect linegate::http PRIVATE simdjson::simdjson)
