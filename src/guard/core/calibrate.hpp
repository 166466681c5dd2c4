#pragma once

#include "common/base/expected.hpp"
#include "guard/core/config.hpp"

namespace linegate::guard {

/// Fills in the part of `arm` that is worked out from its model and limits. Refuses limits that cannot hold the arm.
[[nodiscard]] Expected<void> calibrate(ArmConfig& arm, Duration period);

/// The same poses on every machine: each joint steps round its range by an irrational share of it.
[[nodiscard]] Joints pose_of(const ArmConfig& arm, int index);

}  // namespace linegate::guard
