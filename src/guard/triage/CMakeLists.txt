find_package(nlohmann_json REQUIRED)
linegate_module(guard_triage STANDARD 20 USES linegate::files linegate::http PRIVATE nlohmann_json::nlohmann_json)
