find_package(nlohmann_json REQUIRED)
linegate_module(batch STANDARD 23
  USES linegate::spool linegate::dialect
  PRIVATE linegate::translate linegate::seal nlohmann_json::nlohmann_json)
