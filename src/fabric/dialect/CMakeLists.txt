find_package(simdjson REQUIRED)
linegate_module(dialect STANDARD 20 PRIVATE simdjson::simdjson)
linegate_apart(reply.cpp)
