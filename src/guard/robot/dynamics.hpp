#pragma once

#include "guard/robot/kinematics.hpp"

namespace linegate::guard {

using JointMatrix = std::array<Joints, joints_max>;

/// The torque, or force, at each commanded joint. A mimic's load falls on the joint that drives it.
[[nodiscard]] Joints inverse_dynamics(const Chain& chain, const Placement& placement, const Joints& velocity,
                                      const Joints& acceleration, const Vec3& gravity) noexcept;

void mass_matrix(const Chain& chain, const Placement& placement, JointMatrix& mass) noexcept;

inline double dot(const Joints& a, const Joints& b, std::size_t count) noexcept {
  double sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace linegate::guard
