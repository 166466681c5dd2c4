#pragma once

// How the guard moves when it cannot send the command itself: as fast as the limits allow, with all joints in step so
// that the direction is kept, and without overshoot. Each function returns a next acceleration, yet to be confined.

#include "guard/core/limiter.hpp"
#include "guard/robot/kinematics.hpp"

namespace linegate::guard {

/// The differences of a stream of targets. While they keep to the limits the stream is pursued as a moving target, and
/// so caught up with; otherwise each target is taken to stand still.
class Trend {
 public:
  /// As if the stream had rested at `target`, and kept to the limits for `steps`.
  void restart(const Joints& target, std::int64_t steps) noexcept;
  void add_position(Axes axes, const Joints& target) noexcept;
  void add_velocity(Axes axes, const Joints& target) noexcept;

  [[nodiscard]] const Joints& target() const noexcept { return target_; }
  /// Whether the last target equals the one before it.
  [[nodiscard]] bool held() const noexcept { return held_; }
  /// Whether the first difference, or all of them, have kept to the limits for `steps`.
  [[nodiscard]] bool steady(std::int64_t steps) const noexcept { return steady_steps_ >= steps; }
  [[nodiscard]] bool smooth(std::int64_t steps) const noexcept { return smooth_steps_ >= steps; }
  /// The first, second and third difference.
  [[nodiscard]] const Joints& difference(std::size_t order) const noexcept { return differences_[order - 1]; }

 private:
  void add(std::size_t count, const Joints& target) noexcept;

  Joints target_{};
  std::array<Joints, 3> differences_{};
  std::int64_t steady_steps_ = 0;
  std::int64_t smooth_steps_ = 0;
  bool held_ = true;
};

/// A bound on the speed of the tip, for one period.
struct TipSpeed {
  const Jacobian& jacobian;
  double limit;

  /// The greatest multiple of `velocity` that keeps to it.
  [[nodiscard]] double headroom(const Joints& velocity, std::size_t count) const noexcept;
};

/// Bounds for motion along `direction`, in multiples of it, from those that `which` picks for each joint.
[[nodiscard]] Rates rates_along(Axes axes, Rates Axis::* which, const Joints& direction) noexcept;

/// A speed from which `distance` can be closed without haste: `rates` are used only in part.
[[nodiscard]] double approach_speed(double distance, const Rates& rates) noexcept;

/// `trust_steps` is how long a stream must have kept to the limits before it counts as moving.
[[nodiscard]] Joints pursue_position(Axes axes, const Motion& motion, const Trend& trend, std::int64_t trust_steps,
                                     const TipSpeed& tip) noexcept;
[[nodiscard]] Joints pursue_velocity(Axes axes, const Motion& motion, const Trend& trend,
                                     std::int64_t trust_steps) noexcept;

/// Speeds up or slows down to the velocity `course`, which changes by `turn` a step once it is reached. The turn comes
/// first, and the speed is kept to where it can be followed.
[[nodiscard]] Joints pursue_course(Axes axes, const Motion& motion, const Joints& course, const Joints& turn,
                                   double swing_steps) noexcept;

/// A stop along a straight line in joint space, with the deceleration that `which` picks.
[[nodiscard]] Joints pursue_rest(Axes axes, Rates Axis::* which, const Motion& motion) noexcept;

}  // namespace linegate::guard
