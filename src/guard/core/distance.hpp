#pragma once

// Distances from a line segment. Each is written once, without branches, for one pair in double precision and for four
// at a time in single precision. IEEE 754 rounds both the same way on every machine.

#include <array>

#include "guard/robot/capsule.hpp"

namespace linegate::guard {

inline constexpr std::size_t lanes = 4;
/// Four numbers in one SSE2 or NEON register.
using Quad = float __attribute__((vector_size(lanes * sizeof(float))));

inline Quad all(double x) noexcept { return Quad{1, 1, 1, 1} * static_cast<float>(x); }

template <class Real>
Real lesser(Real a, Real b) noexcept {
  return a < b ? a : b;
}
template <class Real>
Real greater(Real a, Real b) noexcept {
  return a > b ? a : b;
}
inline float least_of(Quad q) noexcept { return lesser(lesser(q[0], q[1]), lesser(q[2], q[3])); }
inline bool any(decltype(Quad{} < Quad{}) holds) noexcept {
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(holds);
  return (halves[0] | halves[1]) != 0;
}
inline double root(double x) noexcept { return std::sqrt(x); }
inline Quad root(Quad q) noexcept { return Quad{std::sqrt(q[0]), std::sqrt(q[1]), std::sqrt(q[2]), std::sqrt(q[3])}; }

template <class Real>
struct Triple {
  Real x, y, z;

  friend Triple operator+(const Triple& a, const Triple& b) noexcept { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
  friend Triple operator-(const Triple& a, const Triple& b) noexcept { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
  friend Triple operator*(const Triple& a, Real k) noexcept { return {a.x * k, a.y * k, a.z * k}; }
  friend Real dot(const Triple& a, const Triple& b) noexcept { return a.x * b.x + a.y * b.y + a.z * b.z; }
  friend Triple lesser(const Triple& a, const Triple& b) noexcept {
    return {lesser(a.x, b.x), lesser(a.y, b.y), lesser(a.z, b.z)};
  }
  friend Triple greater(const Triple& a, const Triple& b) noexcept {
    return {greater(a.x, b.x), greater(a.y, b.y), greater(a.z, b.z)};
  }
};

inline Triple<Quad> all(const Vec3& v) noexcept { return {all(v.x), all(v.y), all(v.z)}; }

/// Four frames, by columns.
struct Frames {
  Triple<Quad> x, y, z, origin;

  [[nodiscard]] Triple<Quad> turned(const Triple<Quad>& v) const noexcept { return x * v.x + y * v.y + z * v.z; }
};

inline Frames all(const Frame& f) noexcept {
  return {all(f.rotation.x), all(f.rotation.y), all(f.rotation.z), all(f.origin)};
}

template <class Real>
struct Segment {
  Triple<Real> from, along;
};

/// The point of a segment that is nearest to something, as a share of its length, and its offset from that thing.
template <class Real>
struct Nearest {
  Real share;
  Triple<Real> offset;

  [[nodiscard]] Real distance() const noexcept { return root(dot(offset, offset)); }
};

/// `part / whole` within 0 and 1, for a `whole` that is not negative but for rounding.
template <class Real>
[[gnu::always_inline]] inline Real share_of(Real part, Real whole) noexcept {
  return lesser(greater(part / greater(whole, Real{} + 1e-24F), Real{}), Real{} + 1);
}

template <class Real>
[[gnu::always_inline]] inline Nearest<Real> nearest(const Segment<Real>& a, const Segment<Real>& b) noexcept {
  const Triple<Real> between = a.from - b.from;
  const Real aa = dot(a.along, a.along);
  const Real ab = dot(a.along, b.along);
  const Real bb = dot(b.along, b.along);
  const Real on_a = dot(a.along, between);
  const Real on_b = dot(b.along, between);
  // Nearest on the two lines, then on b to that, then on a to that.
  const Real t = share_of(ab * share_of(ab * on_b - bb * on_a, aa * bb - ab * ab) + on_b, bb);
  const Real s = share_of(ab * t - on_a, aa);
  return {s, between + a.along * s - b.along * t};
}

/// To the box from `-half` to `half`. The offset is zero if they meet.
template <class Real>
[[gnu::flatten]] inline Nearest<Real> nearest(const Segment<Real>& a, const Triple<Real>& half) noexcept {
  const auto offset_at = [&](Real share) {
    const Triple<Real> point = a.from + a.along * share;
    return point - greater(lesser(point, half), Triple<Real>{} - half);
  };
  // The slope of the squared distance rises, and is straight between the places where a face's plane is crossed.
  Real low{};
  Real high = Real{} + 1;
  Real low_slope = dot(a.along, offset_at(low));
  Real high_slope = dot(a.along, offset_at(high));
  const auto narrow = [&](Real way, Real along) {
    const Real share = share_of(way * along, along * along);
    const Real slope = dot(a.along, offset_at(share));
    const auto raises = (slope <= 0) & (share > low);
    const auto lowers = (slope > 0) & (share < high);
    low = raises ? share : low;
    low_slope = raises ? slope : low_slope;
    high = lowers ? share : high;
    high_slope = lowers ? slope : high_slope;
  };
  for (const Triple<Real>& way : {half - a.from, Triple<Real>{} - half - a.from}) {
    narrow(way.x, a.along.x);
    narrow(way.y, a.along.y);
    narrow(way.z, a.along.z);
  }
  const Real share = low + (high - low) * share_of(-low_slope, high_slope - low_slope);
  return {share, offset_at(share)};
}

/// A box about the origin of its own frame, or all that lies below that frame's plane z = 0.
struct Solid {
  Frame own_from_world;
  Vec3 half;
  bool is_box;
};

/// Where a capsule is nearest to something else.
struct Contact {
  double gap;    // Between their surfaces; negative where they overlap.
  double share;  // Along the capsule's axis.
  Vec3 away;     // The way in which that point widens the gap: a unit vector, or zero if every way does.
};

[[nodiscard]] Contact contact_of(const Capsule& capsule, const Capsule& other) noexcept;
[[nodiscard]] Contact contact_of(const Capsule& capsule, const Solid& solid) noexcept;

}  // namespace linegate::guard
