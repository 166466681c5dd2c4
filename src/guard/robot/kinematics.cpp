#include "guard/robot/kinematics.hpp"

namespace linegate::guard {

void place(const Chain& chain, const Joints& position, Placement& placement) noexcept {
  const std::size_t count = chain.bodies.size();
  // The joints' own frames do not depend on each other, so the processor overlaps them.
  for (std::size_t b = 0; b < count; ++b) {
    const Body& body = chain.bodies[b];
    const auto& [axes, origin] = body.parent_from_joint;
    const double amount = body.ratio * position[body.joint] + body.offset;
    if (body.slides) {
      placement.bodies[b] = {axes, origin + axes.z * amount};
    } else {
      const auto [sin, cos] = sin_cos(amount);
      placement.bodies[b] = {{axes.x * cos + axes.y * sin, axes.y * cos - axes.x * sin, axes.z}, origin};
    }
  }
  for (std::size_t b = 1; b < count; ++b) placement.bodies[b] = placement.bodies[b - 1] * placement.bodies[b];
  placement.tip = placement.bodies[count - 1] * chain.last_from_tip;
}

void jacobian_at(const Chain& chain, const Placement& placement, const BodyPoint& point, Jacobian& jacobian) noexcept {
  // Joints are numbered in the order in which bodies first use them.
  std::size_t filled = 0;
  for (std::size_t b = 0; b <= point.body; ++b) {
    const Body& body = chain.bodies[b];
    const Frame& frame = placement.bodies[b];
    const Vec3 axis = frame.rotation.z * body.ratio;
    const Twist column = body.slides ? Twist{axis, {}} : Twist{cross(axis, point.at - frame.origin), axis};
    if (body.joint == filled) {
      jacobian[filled++] = column;
    } else {
      jacobian[body.joint].linear += column.linear;
      jacobian[body.joint].angular += column.angular;
    }
  }
  for (; filled < chain.joints.size(); ++filled) jacobian[filled] = {};
}

Twist curvature_at(const Chain& chain, const Placement& placement, const BodyPoint& point,
                   const Joints& velocity) noexcept {
  // From the point inwards: each turning joint swings the motion that the joints beyond it make.
  Twist beyond{};
  Twist curvature{};
  for (std::size_t b = point.body + 1; b-- > 0;) {
    const Body& body = chain.bodies[b];
    const Frame& frame = placement.bodies[b];
    const Vec3 rate = frame.rotation.z * (body.ratio * velocity[body.joint]);
    if (body.slides) {
      beyond.linear += rate;
      continue;
    }
    const Vec3 own = cross(rate, point.at - frame.origin);
    curvature.linear += cross(rate, own + beyond.linear * 2);
    curvature.angular += cross(rate, beyond.angular);
    beyond.linear += own;
    beyond.angular += rate;
  }
  return curvature;
}

}  // namespace linegate::guard
