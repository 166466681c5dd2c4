find_package(simdjson REQUIRED)
linegate_module(translate STANDARD 20 USES linegate::dialect linegate::http PRIVATE simdjson::simdjson)
set_target_properties(linegate_translate PROPERTIES UNITY_BUILD OFF)
