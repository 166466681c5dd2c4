#pragma once

#include "guard/core/config.hpp"
#include "guard/robot/dynamics.hpp"

namespace linegate::guard {

/// A direction is lost when its singular value is below this. Lengths are in units of the arm's own length.
inline constexpr double singular_value_min = 0.04;

/// A twist with its linear part in arm lengths.
struct Six {
  Pair part[3];

  double operator[](std::size_t i) const noexcept { return part[i / 2][i % 2]; }
};

/// Turns a twist of the tip into joint velocities, damping only the directions that the arm has lost.
class InverseJacobian {
 public:
  /// The right singular vectors from the last pose near a singularity, from which the next are found in a sweep or
  /// two. They start afresh now and then, so that rounding cannot build up.
  struct Memory {
    JointMatrix directions{};
    std::uint32_t uses = 0;
  };

  struct Solution {
    Joints velocity;
    bool damped;
  };

  /// Borrows both.
  InverseJacobian(const ArmConfig& arm, Memory& memory) noexcept : arm_(arm), memory_(memory) {}

  /// Units are those of one period. With more than six joints the solution is the shortest one, and with fewer it is
  /// the nearest.
  [[nodiscard]] Solution solve(const Placement& placement, const Jacobian& jacobian, const Joints& position,
                               const Twist& twist) noexcept;

  /// The part of a unit motion of `joint` that leaves the tip where it is, in the pose last given to `solve`. It is for
  /// arms of more than six joints.
  [[nodiscard]] Joints self_motion(std::size_t joint) const noexcept;

 private:
  // `count` is the number of joints, as a constant for the usual ones.
  [[nodiscard]] Solution solve(auto count, const Placement& placement, const Joints& position,
                               const Six& wanted) noexcept;
  [[nodiscard]] bool factor(auto count) noexcept;
  [[nodiscard]] Joints solve_regular(auto count, const Six& twist) const noexcept;

  const ArmConfig& arm_;
  Memory& memory_;

  // Of the last pose.
  std::array<Six, joints_max> columns_{};
  bool regular_ = true;
  Pair factors_[6][6]{};  // If it was regular,
  Joints squares_{};      // and if not, the squares of its singular values.
  Six weakest_{};         // A twist that it had nearly lost. It saves time, and changes no result.
};

}  // namespace linegate::guard
