#pragma once

#include "common/http/exchange.hpp"

namespace linegate::request {
struct Worker;
}

namespace linegate::dashboard {

/// Answers the admin listener's paths for the dashboard and for metrics, and returns false for any other. The page's
/// own files hold no data and need no key; without the key, the rest count as other paths. The body has been read.
loop::Task<bool> serve(request::Worker& worker, http::Exchange& exchange, bool has_key);

/// Samples the counters each second for the dashboard's charts, until it is cancelled.
loop::Task<> keep_history(request::Worker& worker, loop::Waiter& waiter);

}  // namespace linegate::dashboard
