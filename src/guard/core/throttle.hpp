#pragma once

#include "guard/core/inverse.hpp"
#include "guard/core/pursuit.hpp"

namespace linegate::guard {

/// Turns the joint velocities that are wanted into ones that can be aimed at. Each finding says why they changed.
class Throttle {
 public:
  /// Borrows all, and sees them change. `paced` are the arm's axes under damping.
  Throttle(const ArmConfig& arm, Axes paced, const Motion& motion, const Jacobian& jacobian,
           const InverseJacobian& inverse) noexcept
      : arm_(arm), axes_(arm.axes), paced_(paced), motion_(motion), jacobian_(jacobian), inverse_(inverse) {}

  /// What the guard's own motion keeps to.
  [[nodiscard]] TipSpeed planned_tip_speed() const noexcept { return {jacobian_, 0.99 * arm_.step_tool_speed}; }

  /// Slows all joints alike.
  [[nodiscard]] Finding scale_to_speed_limits(Joints& velocity) const noexcept;

  /// Slows only a joint that nears its limit, so that the others do not wait for it.
  [[nodiscard]] Finding clip_to_position_limits(Joints& velocity) const noexcept;

  /// Slows a joint that nears its limit. Where the others cannot make up for that, they all slow alike, so that the tip
  /// keeps its direction. The inverse must have solved a twist in this pose.
  [[nodiscard]] Finding scale_to_position_limits(Joints& velocity) const noexcept;

 private:
  struct Approach {
    std::size_t joint;
    double share;  // Of the velocity, from which all joints can stop before that one meets its limit.
  };

  [[nodiscard]] double room_ahead(std::size_t joint, double velocity) const noexcept;
  /// Passes over the joints whose bits are set in `relieved`.
  [[nodiscard]] Approach nearest_limit(const Joints& velocity, unsigned relieved) const noexcept;

  const ArmConfig& arm_;
  Axes axes_;
  Axes paced_;
  const Motion& motion_;
  const Jacobian& jacobian_;
  const InverseJacobian& inverse_;
};

}  // namespace linegate::guard
