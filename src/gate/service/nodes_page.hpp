#pragma once

#include "gate/admin/admin.hpp"

namespace linegate::nodes {
class Registry;
}

namespace linegate::service {

/// The admin API's GET /v1/nodes: each node's latest report. `registry` may be null.
[[nodiscard]] admin::Reply list_nodes(const nodes::Registry* registry);

}  // namespace linegate::service
