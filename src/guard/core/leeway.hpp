#pragma once

#include "guard/core/limiter.hpp"

namespace linegate::guard {

/// Sets the braking of `axes` to what a stop from `motion` can count on, by the torque that gravity and speed leave in
/// the poses which that stop passes. It is never less than `arm` counts on in any pose.
///
/// That falls as the arm moves into heavier poses. True if it has fallen so far short of what a joint needs before its
/// position limit that the whole arm must stop.
[[nodiscard]] bool count_on_braking_ahead(const ArmConfig& arm, const Motion& motion, std::span<Axis> axes) noexcept;

}  // namespace linegate::guard
