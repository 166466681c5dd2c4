#pragma once

#include <span>

#include "guard/core/limiter.hpp"
#include "guard/robot/kinematics.hpp"

namespace linegate::guard {

/// The gap between a link and something near it, to first order, where it is narrowest on the way to a stop.
struct Rail {
  Joints approach;  // How fast it closes for a unit velocity of each joint.
  double most;      // The guard's own motion keeps to `dot(approach, next) <= most`.
  double room;      // What is left of it beyond the margin, in margins.
  double way;       // How far it may close from the present position,
  double steps;     // and the least time that this should take.
  Cause cause;
  /// If it is between the last body and something that does not move with this arm: the way out, and the nearest point
  /// as seen from the tip, along the base's axes. Else zero.
  Vec3 away, from_tip;
};

/// A rail with less room than this holds the arm.
inline constexpr double holding_room = 0.2;

// Each of these takes out of a command what heads through a rail, so that the arm slides along it, and names the rail.

/// For a target in joint space.
Finding slide_target(std::span<const Rail> rails, Axes axes, const Joints& position, Joints& target) noexcept;
Finding slide_velocity(std::span<const Rail> rails, std::size_t count, Joints& velocity) noexcept;
/// These two move the tool without turning it. In the second, `twist` reaches a pose in `steps`.
Finding slide_twist(std::span<const Rail> rails, Twist& twist) noexcept;
Finding slide_pose(std::span<const Rail> rails, double steps, Twist& twist) noexcept;

}  // namespace linegate::guard
