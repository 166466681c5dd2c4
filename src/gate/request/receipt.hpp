#pragma once

#include <string>

#include "gate/request/request.hpp"

namespace linegate::request {

/// The body for GET /v1/receipt: a signed statement of how far the tenant's payload has been scrubbed, in this gate and
/// on its nodes, by a count taken now.
loop::Task<std::string> write_receipt(Request& request);

}  // namespace linegate::request
