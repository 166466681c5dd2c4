#pragma once

#include <cstddef>
#include <functional>

#include "common/base/expected.hpp"

namespace linegate::classify {

/// Runs `job` for 0 to `count` - 1 on every core that the process may use. It stops early at a failure.
[[nodiscard]] Expected<void> in_parallel(std::size_t count, const std::function<Expected<void>(std::size_t)>& job);

}  // namespace linegate::classify
