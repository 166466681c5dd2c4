#pragma once

#include <string>

namespace linegate::switching {
class Switch;
}

namespace linegate::service {

/// The admin API's GET /v1/switch, as JSON. `table` may be null. Blocks.
[[nodiscard]] std::string describe_switch(switching::Switch* table);

}  // namespace linegate::service
