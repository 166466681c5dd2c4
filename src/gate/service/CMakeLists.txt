find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
linegate_module(service STANDARD 23 USES linegate::request
  PRIVATE linegate::admin linegate::dashboard linegate::node_run spdlog::spdlog Threads::Threads)
