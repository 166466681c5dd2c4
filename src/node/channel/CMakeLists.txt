find_package(nlohmann_json REQUIRED)
linegate_module(channel STANDARD 23 USES linegate::http linegate::seal PRIVATE nlohmann_json::nlohmann_json)
