#pragma once

#include <array>
#include <cstddef>

#include "common/base/time.hpp"

namespace linegate::bus {

/// Learns how a source's clock relates to ours, from pairs of its stamp and the time of arrival: a straight line by
/// least squares, in which old pairs fade and a late arrival counts as no later than the usual spread allows.
/// The mean delay on the wire is part of the offset.
class ClockEstimator {
 public:
  void add(Duration theirs, Duration ours) noexcept;

  [[nodiscard]] bool started() const noexcept { return count_ > 0; }
  /// A time of the source, on our clock.
  [[nodiscard]] Duration to_ours(Duration theirs) const noexcept;
  /// Our clock less theirs, at the last pair.
  [[nodiscard]] Duration offset() const noexcept { return to_ours(last_) - last_; }
  /// How much faster their clock runs, in parts per million.
  [[nodiscard]] double drift_ppm() const noexcept { return -slope_ / (1 + slope_) * 1e6; }

 private:
  // x is their time and y is the offset, both in seconds from the first pair, so that doubles keep nanoseconds.
  Duration first_{}, first_offset_{}, last_{};
  double weight_ = 0, mean_x_ = 0, mean_y_ = 0, xx_ = 0, xy_ = 0, slope_ = 0, spread_ = 0;
  std::size_t count_ = 0;
};

/// The last samples of one signal, on the common clock.
class Track {
 public:
  /// A sample that is no later than the last one takes its place.
  void add(Duration time, double value) noexcept;

  [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
  [[nodiscard]] Duration newest() const noexcept { return back(0).time; }
  /// Interpolates. Past the newest sample it carries the last slope on for at most one gap, and then holds.
  [[nodiscard]] double at(Duration time) const noexcept;

 private:
  struct Sample {
    Duration time;
    double value;
  };
  [[nodiscard]] const Sample& back(std::size_t age) const noexcept {
    return samples_[(count_ - 1 - age) % samples_.size()];
  }

  std::array<Sample, 128> samples_{};
  std::size_t count_ = 0;
};

}  // namespace linegate::bus
