#pragma once

#include "guard/core/limiter.hpp"

namespace linegate::guard {

/// Sets the braking of `axes` to what a stop from `motion` can count on, by the torque that gravity and speed leave in
/// the poses which that stop passes. It is never less than `arm` counts on in any pose.
void count_on_braking_ahead(const ArmConfig& arm, const Motion& motion, std::span<Axis> axes) noexcept;

/// Sets the `overdue` rates of `axes` to a little more than each joint needs, and than is planned. Its utmost could
/// take more torque than there is, and the other joints would be thrown about to find it. True if a joint needs so much
/// more than is planned that the whole arm must stop.
[[nodiscard]] bool grade_overdue_braking(const Motion& motion, std::span<Axis> axes) noexcept;

}  // namespace linegate::guard
