#pragma once

#include "guard/core/config.hpp"
#include "guard/robot/dynamics.hpp"

namespace linegate::guard {

/// A direction is lost when its singular value is below this. Lengths are in units of the arm's own length.
inline constexpr double singular_value_min = 0.04;

/// Turns a twist of the tip into joint velocities, damping only the directions that the arm has lost.
class InverseJacobian {
 public:
  struct Solution {
    Joints velocity;
    bool damped;
  };

  /// Units are those of one period. With more than six joints the solution is the shortest one, and with fewer it is
  /// the nearest.
  [[nodiscard]] Solution solve(const ArmConfig& arm, const Placement& placement, const Jacobian& jacobian,
                               const Joints& position, const Twist& twist) noexcept;

 private:
  /// The right singular vectors from the last pose near a singularity, from which the next are found in a sweep or
  /// two. They start afresh now and then, so that rounding cannot build up.
  JointMatrix directions_{};
  std::uint32_t uses_ = 0;
};

}  // namespace linegate::guard
