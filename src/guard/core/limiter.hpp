#pragma once

// The limits of each joint by itself: position with braking distance, velocity, acceleration and jerk.

#include <span>

#include "guard/core/config.hpp"

namespace linegate::guard {

using Axes = std::span<const Axis>;

/// The last position sent and its backward differences.
struct Motion {
  Joints position, velocity, acceleration;

  [[nodiscard]] AxisState of(std::size_t joint) const noexcept { return {velocity[joint], acceleration[joint]}; }
};

/// For each joint, the next accelerations after which it can still keep all its limits. Never empty.
struct Box {
  Joints low, high;
};

/// The first limit that the acceleration `next` breaks, now or unavoidably later.
[[nodiscard]] Finding breach(Axes axes, const Motion& motion, const Joints& next) noexcept;

/// Whether the quickest stop by `rates` keeps the joint's velocity and position limits, to within rounding.
[[nodiscard]] bool can_stop(const Axis& axis, double position, AxisState state, const Rates& rates) noexcept;

[[nodiscard]] Box box_of(Axes axes, const Motion& motion) noexcept;

/// The part of `box` from which each joint can keep its limits by its planned braking alone.
[[nodiscard]] Box planned_part(Axes axes, const Motion& motion, const Box& box) noexcept;

/// Moves `next` so that each joint can stop by its planned braking, and into `box`. Names a joint that was held back
/// from a position limit.
Finding confine(Axes axes, const Motion& motion, const Box& box, Joints& next) noexcept;

}  // namespace linegate::guard
