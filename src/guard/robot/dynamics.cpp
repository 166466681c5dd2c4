#include "guard/robot/dynamics.hpp"

namespace linegate::guard {
namespace {

/// A force and its moment about the base's origin.
struct Wrench {
  Vec3 force, moment;
};

double load_on(const Body& body, const Frame& frame, const Wrench& wrench) noexcept {
  const Vec3 felt = body.slides ? wrench.force : wrench.moment - cross(frame.origin, wrench.force);
  return body.ratio * dot(frame.rotation.z, felt);
}

}  // namespace

void Inertia::add(const Inertia& other, const Frame& here_from_other) noexcept {
  const Vec3 other_centre = here_from_other * other.centre;
  const double total = mass + other.mass;
  const Vec3 joined = total > 0 ? (centre * mass + other_centre * other.mass) * (1 / total) : centre;
  about_centre = about_centre + point_inertia(mass, centre - joined) +
                 here_from_other.rotation * other.about_centre * transposed(here_from_other.rotation) +
                 point_inertia(other.mass, other_centre - joined);
  mass = total;
  centre = joined;
}

Joints inverse_dynamics(const Chain& chain, const Placement& placement, const Joints& velocity,
                        const Joints& acceleration, const Vec3& gravity) noexcept {
  const std::size_t count = chain.bodies.size();
  std::array<Wrench, joints_max> wrenches;
  Vec3 spin{};
  Vec3 spin_rate{};
  Vec3 origin{};
  Vec3 origin_acceleration = gravity * -1;
  const auto acceleration_at = [&](const Vec3& arm) {
    return origin_acceleration + cross(spin_rate, arm) + cross(spin, cross(spin, arm));
  };
  for (std::size_t b = 0; b < count; ++b) {
    const Body& body = chain.bodies[b];
    const Frame& frame = placement.bodies[b];
    origin_acceleration = acceleration_at(frame.origin - origin);
    origin = frame.origin;
    const Vec3 rate = frame.rotation.z * (body.ratio * velocity[body.joint]);
    const Vec3 gain = frame.rotation.z * (body.ratio * acceleration[body.joint]);
    if (body.slides) {
      origin_acceleration += gain + cross(spin, rate) * 2;
    } else {
      spin_rate += gain + cross(spin, rate);
      spin += rate;
    }
    const Vec3 arm = frame.rotation * body.inertia.centre;
    const Vec3 force = acceleration_at(arm) * body.inertia.mass;
    const Mat3 body_from_base = transposed(frame.rotation);
    const Vec3 own_spin = body_from_base * spin;
    const Mat3& inertia = body.inertia.about_centre;
    const Vec3 own_moment = inertia * (body_from_base * spin_rate) + cross(own_spin, inertia * own_spin);
    wrenches[b] = {force, frame.rotation * own_moment + cross(origin + arm, force)};
  }
  Joints torque{};
  for (std::size_t i = 0; i < chain.joints.size(); ++i) torque[i] = chain.joints[i].rotor_inertia * acceleration[i];
  Wrench carried{};
  for (std::size_t b = count; b-- > 0;) {
    carried.force += wrenches[b].force;
    carried.moment += wrenches[b].moment;
    torque[chain.bodies[b].joint] += load_on(chain.bodies[b], placement.bodies[b], carried);
  }
  return torque;
}

void mass_matrix(const Chain& chain, const Placement& placement, JointMatrix& mass) noexcept {
  for (std::size_t i = 0; i < chain.joints.size(); ++i) (mass[i] = {})[i] = chain.joints[i].rotor_inertia;
  // All the bodies from `b` outwards as one, about the base's origin.
  double total = 0;
  Vec3 moment{};
  Mat3 inertia{};
  for (std::size_t b = chain.bodies.size(); b-- > 0;) {
    const Body& body = chain.bodies[b];
    const Frame& frame = placement.bodies[b];
    const Vec3 centre = frame * body.inertia.centre;
    total += body.inertia.mass;
    moment += centre * body.inertia.mass;
    inertia = inertia + frame.rotation * body.inertia.about_centre * transposed(frame.rotation) +
              point_inertia(body.inertia.mass, centre);
    const Vec3 axis = frame.rotation.z * body.ratio;
    const Twist unit = body.slides ? Twist{axis, {}} : Twist{cross(frame.origin, axis), axis};
    const Wrench needed{unit.linear * total + cross(unit.angular, moment),
                        inertia * unit.angular + cross(moment, unit.linear)};
    mass[body.joint][body.joint] += load_on(body, frame, needed);
    for (std::size_t inner = 0; inner < b; ++inner) {
      const double load = load_on(chain.bodies[inner], placement.bodies[inner], needed);
      mass[body.joint][chain.bodies[inner].joint] += load;
      mass[chain.bodies[inner].joint][body.joint] += load;
    }
  }
}

}  // namespace linegate::guard
