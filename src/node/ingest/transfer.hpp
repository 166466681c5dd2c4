#pragma once

#include "node/ingest/ingest.hpp"

namespace linegate::ingest {

/// One request from a client, from its ticket to the end of its reply and the report to its gate.
loop::Task<> transfer(Ingest& ingest, http::Client& client, http::Exchange& exchange);

}  // namespace linegate::ingest
