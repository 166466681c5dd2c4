find_package(nlohmann_json REQUIRED)
linegate_module(batch STANDARD 23
  USES linegate::spool linegate::dialect
  PRIVATE linegate::translate linegate::store nlohmann_json::nlohmann_json
  TEST_USES linegate::store)
linegate_apart(database_shelf.cpp)
