#pragma once

#include "guard/robot/chain.hpp"

namespace linegate::guard {

/// The velocity of a point and the angular velocity of its body, along the base's axes.
struct Twist {
  Vec3 linear, angular;
};

/// A column for each commanded joint.
using Jacobian = std::array<Twist, joints_max>;

/// Where a chain stands at one position, in its base frame.
struct Placement {
  std::array<Frame, joints_max> bodies;
  Frame tip;
};

/// A point that moves with a body, given in the base frame.
struct BodyPoint {
  std::size_t body;
  Vec3 at;
};

void place(const Chain& chain, const Joints& position, Placement& placement) noexcept;

inline BodyPoint tip_of(const Chain& chain, const Placement& placement) noexcept {
  return {chain.bodies.size() - 1, placement.tip.origin};
}

void jacobian_at(const Chain& chain, const Placement& placement, const BodyPoint& point, Jacobian& jacobian) noexcept;

/// The acceleration of the point while the joints keep `velocity`.
[[nodiscard]] Twist curvature_at(const Chain& chain, const Placement& placement, const BodyPoint& point,
                                 const Joints& velocity) noexcept;

}  // namespace linegate::guard
