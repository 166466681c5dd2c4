find_package(nlohmann_json REQUIRED)
linegate_module(protocol STANDARD 20 USES linegate::seal PRIVATE nlohmann_json::nlohmann_json)
linegate_apart(stamp.cpp)
