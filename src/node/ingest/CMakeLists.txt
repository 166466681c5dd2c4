find_package(spdlog REQUIRED)
linegate_module(ingest STANDARD 23 USES linegate::agent linegate::flow linegate::rdma PRIVATE spdlog::spdlog)
