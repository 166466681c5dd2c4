#pragma once

#include "guard/core/config.hpp"

namespace linegate::guard {

/// Turns samples that come about once a command period into a curve with continuous acceleration.
///
/// For even samples it is their cubic B-spline, whose velocity, acceleration and jerk stay within the samples' own
/// differences. It uses each sample's real time, so jitter adds no motion. It leaves the range of the latest
/// samples only to bridge a gap, and ends exactly on one that is repeated.
class Spline {
 public:
  /// How far the curve is behind the samples.
  [[nodiscard]] static Duration lag(const Timing& timing) noexcept { return 2 * timing.command_period - timing.period; }

  /// Rests at `value`, as if that had been sampled up to `time`.
  void restart(const Timing& timing, const Joints& value, Instant time, Instant now) noexcept;
  /// `time` is at least half a command period after the last sample's. Call `fit` after adding.
  void add(const Joints& value, Instant time) noexcept;
  /// With `bridging` it joins a late sample gently, and around a gap may pass the range of the samples.
  void fit(const Timing& timing, std::size_t width, Instant now, bool bridging) noexcept;
  void evaluate(const Timing& timing, std::size_t width, Instant now, bool bridging, Joints& value) const noexcept;

  /// Whether each of the last three samples has moved on from the one before it.
  [[nodiscard]] bool flows(std::size_t width) const noexcept;
  [[nodiscard]] Instant last_time() const noexcept { return times_[0]; }

 private:
  // Newest first.
  std::array<Joints, 5> samples_{};
  std::array<Instant, 3> times_{};

  /// A polynomial in the seconds after `end_`, of degree five before it and three beyond it.
  struct Piece {
    std::array<double, 6> terms;
    // From the samples alone. To go on with the term that joined the pieces would swing more with each late sample.
    double cubic_beyond;
    double low, high;
    bool rests;
  };
  std::array<Piece, joints_max> pieces_{};
  Instant end_{};
};

}  // namespace linegate::guard
