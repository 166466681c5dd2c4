#pragma once

#include "gate/request/worker.hpp"

namespace linegate::request {

/// Keeps a backend's scheduler told of one replica's health and load, until `waiter` is cancelled.
loop::Task<> watch(Worker& worker, loop::Waiter& waiter, const Backend& backend, const Replica& replica);

}  // namespace linegate::request
