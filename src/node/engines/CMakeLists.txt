find_package(spdlog REQUIRED)
linegate_module(engines STANDARD 23 USES linegate::node_config linegate::gpu PRIVATE linegate::pool spdlog::spdlog)
linegate_apart(gauges.cpp keeper.cpp)
