#pragma once

#include <array>
#include <span>
#include <vector>

#include "guard/robot/geometry.hpp"

namespace linegate::guard {

/// All that lies within `radius` of a line segment. A sphere has both ends in one place.
struct Capsule {
  Vec3 from, to;
  double radius;
};

inline Capsule operator*(const Frame& frame, const Capsule& capsule) noexcept {
  return {frame * capsule.from, frame * capsule.to, capsule.radius};
}

/// All that lies within `radius` of a triangle, which may have collapsed into a segment or a point.
struct Facet {
  std::array<Vec3, 3> corners;
  double radius = 0;
};

/// How far `point` is from the capsule's segment.
[[nodiscard]] double distance_from_axis(const Capsule& capsule, const Vec3& point) noexcept;

/// One to four capsules that contain the facets, of which there must be one, and any solid that they enclose. The same
/// facets give the same bits on every machine. Time grows with their number.
[[nodiscard]] std::vector<Capsule> fit_capsules(std::span<const Facet> facets);

}  // namespace linegate::guard
