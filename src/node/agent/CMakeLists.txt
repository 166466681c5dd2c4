find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
linegate_module(agent STANDARD 23 USES linegate::engines linegate::pool PRIVATE spdlog::spdlog Threads::Threads)
linegate_apart(seat.cpp)
