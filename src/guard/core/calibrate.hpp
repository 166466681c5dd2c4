#pragma once

#include "common/base/expected.hpp"
#include "guard/core/config.hpp"

namespace linegate::guard {

/// Fills in the part of `arm` that is worked out from its model and limits. Refuses limits that cannot hold the arm.
[[nodiscard]] Expected<void> calibrate(ArmConfig& arm, Duration period);

}  // namespace linegate::guard
