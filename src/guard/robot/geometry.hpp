#pragma once

// Small fixed-size geometry. Every sum has one written order and uses only + - * / and sqrt, which IEEE 754 rounds
// the same way everywhere, so a result has the same bits on every machine.

#include <bit>
#include <cmath>
#include <cstdint>

namespace linegate::guard {

/// Two numbers in one SSE2 or NEON register.
using Pair = double __attribute__((vector_size(16)));

struct Vec3 {
  double x, y, z;
};

inline Vec3 operator+(const Vec3& a, const Vec3& b) noexcept { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Vec3 operator-(const Vec3& a, const Vec3& b) noexcept { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
inline Vec3 operator*(const Vec3& a, double k) noexcept { return {a.x * k, a.y * k, a.z * k}; }
inline Vec3& operator+=(Vec3& a, const Vec3& b) noexcept { return a = a + b; }
inline double dot(const Vec3& a, const Vec3& b) noexcept { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline double norm(const Vec3& a) noexcept { return std::sqrt(dot(a, a)); }
inline Vec3 cross(const Vec3& a, const Vec3& b) noexcept {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/// By columns.
struct Mat3 {
  Vec3 x, y, z;
};

inline constexpr Mat3 identity{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

inline Vec3 operator*(const Mat3& m, const Vec3& v) noexcept { return m.x * v.x + m.y * v.y + m.z * v.z; }
inline Mat3 operator*(const Mat3& a, const Mat3& b) noexcept { return {a * b.x, a * b.y, a * b.z}; }
inline Mat3 operator+(const Mat3& a, const Mat3& b) noexcept { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Mat3 transposed(const Mat3& m) noexcept {
  return {{m.x.x, m.y.x, m.z.x}, {m.x.y, m.y.y, m.z.y}, {m.x.z, m.y.z, m.z.z}};
}

/// The inertia about the origin of a point mass.
inline Mat3 point_inertia(double mass, const Vec3& at) noexcept {
  const Vec3 moment = at * mass;
  const double all = dot(moment, at);
  return {Vec3{all, 0, 0} - moment * at.x, Vec3{0, all, 0} - moment * at.y, Vec3{0, 0, all} - moment * at.z};
}

struct Frame {
  Mat3 rotation;
  Vec3 origin;
};

inline constexpr Frame same_frame{identity, {0, 0, 0}};

inline Vec3 operator*(const Frame& f, const Vec3& point) noexcept { return f.rotation * point + f.origin; }
inline Frame operator*(const Frame& a, const Frame& b) noexcept { return {a.rotation * b.rotation, a * b.origin}; }
inline Frame inverse(const Frame& f) noexcept {
  return {transposed(f.rotation), transposed(f.rotation) * f.origin * -1};
}

/// A rotation whose z is the unit vector `axis`.
inline Mat3 turned_to(const Vec3& axis) noexcept {
  const Vec3 side = cross(axis, std::abs(axis.x) < 0.9 ? identity.x : identity.y);
  const Vec3 y = side * (1 / norm(side));
  return {cross(y, axis), y, axis};
}

struct SinCos {
  double sin, cos;
};

/// Within 3e-16 for angles up to a million radians. The C library's differs between machines.
inline SinCos sin_cos(double angle) noexcept {
  constexpr double rounder = 0x1.8p52;
  const double shifted = angle * 0.6366197723675814 + rounder;
  const double quarters = shifted - rounder;
  // A quarter turn in two parts, the first short enough for its product to be exact.
  const double x = (angle - quarters * 0x1.921fb544p0) - quarters * 6.077100506506192e-11;
  // Both Taylor series at once.
  const double x2 = x * x;
  const double x4 = x2 * x2;
  const Pair low = (Pair{-1.0 / 6, -1.0 / 2} + Pair{1.0 / 120, 1.0 / 24} * x2) +
                   (Pair{-1.0 / 5040, -1.0 / 720} + Pair{1.0 / 362880, 1.0 / 40320} * x2) * x4;
  const Pair high =
      (Pair{-1.0 / 39916800, -1.0 / 3628800} + Pair{1.0 / 6227020800, 1.0 / 479001600} * x2) +
      (Pair{-1.0 / 1307674368000, -1.0 / 87178291200} + Pair{1.0 / 355687428096000, 1.0 / 20922789888000} * x2) * x4;
  const Pair first{x, 1};
  const Pair sum = first + first * x2 * (low + high * (x4 * x4));
  const double circle[] = {sum[0], sum[1], -sum[0], -sum[1]};
  const auto quarter = std::bit_cast<std::uint64_t>(shifted);
  return {circle[quarter & 3], circle[(quarter + 1) & 3]};
}

/// Fixed-axis roll, pitch and yaw, as in a URDF.
inline Mat3 rotation_of_rpy(const Vec3& rpy) noexcept {
  const auto [sr, cr] = sin_cos(rpy.x);
  const auto [sp, cp] = sin_cos(rpy.y);
  const auto [sy, cy] = sin_cos(rpy.z);
  return Mat3{{cy, sy, 0}, {-sy, cy, 0}, {0, 0, 1}} * Mat3{{cp, 0, -sp}, {0, 1, 0}, {sp, 0, cp}} *
         Mat3{{1, 0, 0}, {0, cr, sr}, {0, -sr, cr}};
}

struct Quaternion {
  Pair xy, zw;

  [[nodiscard]] Vec3 vector() const noexcept { return {xy[0], xy[1], zw[0]}; }
  [[nodiscard]] double scalar() const noexcept { return zw[1]; }
};

inline Quaternion operator*(const Quaternion& q, double k) noexcept { return {q.xy * k, q.zw * k}; }
inline double dot(const Quaternion& a, const Quaternion& b) noexcept {
  const Pair sum = a.xy * b.xy + a.zw * b.zw;
  return sum[0] + sum[1];
}
inline Quaternion normalised(const Quaternion& q) noexcept { return q * (1 / std::sqrt(dot(q, q))); }

inline Mat3 rotation_of(const Quaternion& q) noexcept {
  const auto turned = [&](const Vec3& v) {
    const Vec3 twice = cross(q.vector(), v) * 2;
    return v + twice * q.scalar() + cross(q.vector(), twice);
  };
  return {turned(identity.x), turned(identity.y), turned(identity.z)};
}

inline Quaternion quaternion_of(const Mat3& m) noexcept {
  // Each candidate is the answer times four of one component; the largest component loses no precision.
  const double trace = m.x.x + m.y.y + m.z.z;
  const Vec3 skew{m.y.z - m.z.y, m.z.x - m.x.z, m.x.y - m.y.x};
  if (trace > 0) return normalised({Pair{skew.x, skew.y}, Pair{skew.z, 1 + trace}});
  if (m.x.x >= m.y.y && m.x.x >= m.z.z) {
    return normalised({Pair{1 + 2 * m.x.x - trace, m.x.y + m.y.x}, Pair{m.x.z + m.z.x, skew.x}});
  }
  if (m.y.y >= m.z.z) return normalised({Pair{m.x.y + m.y.x, 1 + 2 * m.y.y - trace}, Pair{m.y.z + m.z.y, skew.y}});
  return normalised({Pair{m.x.z + m.z.x, m.y.z + m.z.y}, Pair{1 + 2 * m.z.z - trace, skew.z}});
}

/// The axis that turns `from` into `to` the short way round, times twice the sine of half the angle.
inline Vec3 turn_between(const Quaternion& from, const Quaternion& to) noexcept {
  const Vec3 axis = to.vector() * from.scalar() - from.vector() * to.scalar() + cross(from.vector(), to.vector());
  return axis * (dot(from, to) < 0 ? -2 : 2);
}

}  // namespace linegate::guard
