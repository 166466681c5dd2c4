find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
linegate_module(nodes STANDARD 23 USES linegate::node_config linegate::pool PRIVATE spdlog::spdlog Threads::Threads)
