#include "guard/bus/clock.hpp"

#include <algorithm>
#include <cmath>

namespace linegate::bus {
namespace {

constexpr double memory_s = 60;
constexpr std::size_t settling_pairs = 32;
constexpr double spreads_believed = 4;
constexpr double spread_least_s = 1e-7;
// Keeps the slope near zero until the pairs span some time.
constexpr double slope_prior_s2 = 0.01;

}  // namespace

void ClockEstimator::add(Duration theirs, Duration ours) noexcept {
  if (count_++ == 0) {
    first_ = last_ = theirs;
    first_offset_ = ours - theirs;
  }
  const double x = seconds_of(theirs - first_);
  const double expected = mean_y_ + slope_ * (x - mean_x_);
  double surprise = seconds_of(ours - theirs - first_offset_) - expected;
  if (count_ > settling_pairs) {
    const double believed = spreads_believed * std::max(spread_, spread_least_s);
    surprise = std::clamp(surprise, -believed, believed);
  }
  spread_ += (std::abs(surprise) - spread_) / static_cast<double>(std::min(count_, settling_pairs));

  const double kept = 1 / (1 + std::abs(seconds_of(theirs - last_)) / memory_s);
  const double y = expected + surprise;
  const double dx = x - mean_x_;
  weight_ = weight_ * kept + 1;
  mean_x_ += dx / weight_;
  mean_y_ += (y - mean_y_) / weight_;
  xx_ = xx_ * kept + dx * (x - mean_x_);
  xy_ = xy_ * kept + dx * (y - mean_y_);
  slope_ = xy_ / (xx_ + slope_prior_s2);
  last_ = theirs;
}

Duration ClockEstimator::to_ours(Duration theirs) const noexcept {
  const double y = mean_y_ + slope_ * (seconds_of(theirs - first_) - mean_x_);
  return theirs + first_offset_ + Duration{std::llround(y * 1e9)};
}

void Track::add(Duration time, double value) noexcept {
  if (!empty() && time <= newest()) {
    time = newest();
    --count_;
  }
  samples_[count_++ % samples_.size()] = {time, value};
}

double Track::at(Duration time) const noexcept {
  const std::size_t held = std::min(count_, samples_.size());
  if (held < 2) return back(0).value;
  std::size_t age = 1;
  while (age + 1 < held && back(age).time > time) ++age;
  const Sample& before = back(age);
  const Sample& after = back(age - 1);
  const double share = seconds_of(time - before.time) / seconds_of(after.time - before.time);
  return before.value + (after.value - before.value) * std::clamp(share, 0.0, 2.0);
}

}  // namespace linegate::bus
