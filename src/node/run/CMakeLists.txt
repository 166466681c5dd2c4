find_package(spdlog REQUIRED)
linegate_module(node_run STANDARD 23 USES linegate::node_config
  PRIVATE linegate::agent linegate::embed linegate::ingest spdlog::spdlog)
