#include "guard/core/distance.hpp"

#include "guard/robot/chain.hpp"

namespace linegate::guard {
namespace {

// An offset shorter than this is rounding, and has no direction.
constexpr double touching = 1e-9;

Triple<double> triple_of(const Vec3& v) noexcept { return {v.x, v.y, v.z}; }
Segment<double> axis_of(const Capsule& c) noexcept { return {triple_of(c.from), triple_of(c.to - c.from)}; }

Contact contact_at(const Nearest<double>& nearest, double radius) noexcept {
  const double distance = nearest.distance();
  const auto [x, y, z] = nearest.offset * (distance > touching ? 1 / distance : 0);
  return {distance - radius, nearest.share, {x, y, z}};
}

/// With the plane where `dot(normal, point)` is `height`.
Contact contact_above(const Capsule& capsule, const Vec3& normal, double height) noexcept {
  const double from = dot(normal, capsule.from);
  const double to = dot(normal, capsule.to);
  return {lesser(from, to) - height - capsule.radius, to < from ? 1.0 : 0.0, normal};
}

Contact contact_with_box(const Capsule& capsule, const Vec3& half) noexcept {
  Contact contact = contact_at(nearest(axis_of(capsule), triple_of(half)), capsule.radius);
  if (dot(contact.away, contact.away) > 0) return contact;
  // The axis is in the box, and its way out is through the nearest face.
  contact.gap = -unbounded;
  for (const Vec3& axis : {identity.x, identity.y, identity.z}) {
    for (const Vec3& normal : {axis, axis * -1}) {
      if (const Contact face = contact_above(capsule, normal, dot(axis, half)); face.gap > contact.gap) contact = face;
    }
  }
  return contact;
}

}  // namespace

Contact contact_of(const Capsule& capsule, const Capsule& other) noexcept {
  return contact_at(nearest(axis_of(capsule), axis_of(other)), capsule.radius + other.radius);
}

Contact contact_of(const Capsule& capsule, const Solid& solid) noexcept {
  const Capsule own = solid.own_from_world * capsule;
  Contact contact = solid.is_box ? contact_with_box(own, solid.half) : contact_above(own, identity.z, 0);
  contact.away = transposed(solid.own_from_world.rotation) * contact.away;
  return contact;
}

}  // namespace linegate::guard
