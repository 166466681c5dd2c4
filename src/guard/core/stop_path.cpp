#include "guard/core/stop_path.hpp"

namespace linegate::guard {
namespace {

// The path is this much longer than the planned stop, so a stop that begins in time gains room as it goes.
constexpr double reserve = 0.2;
constexpr int refinements = 3;

}  // namespace

StopPath::StopPath(Axes axes, const Motion& motion, double lag_steps) noexcept : axes_(axes), motion_(motion) {
  const std::size_t count = axes.size();
  Joints per_acceleration;
  Joints per_jerk;
  for (std::size_t i = 0; i < count; ++i) {
    per_acceleration[i] = 1 / axes[i].planned.acceleration;
    per_jerk[i] = 1 / axes[i].planned.jerk;
  }
  // The swing's length and the braking that it ends in depend on each other.
  double by_jerk = 0;
  for (int round = 0;; ++round) {
    const double half = swing_steps_ / 2;
    double by_acceleration = 1e-3;
    by_jerk = 0;
    for (std::size_t i = 0; i < count; ++i) {
      course_[i] = motion.velocity[i] + motion.acceleration[i] * half;
      by_acceleration = std::max(by_acceleration, std::abs(course_[i]) * per_acceleration[i]);
      by_jerk = std::max(by_jerk, std::abs(course_[i]) * per_jerk[i]);
    }
    // No harder than can be eased off again by the time that the arm is at rest.
    braking_ = 1 / std::max(by_acceleration, (half + std::sqrt(half * half + 2 * by_jerk)) / 2);
    if (round == refinements) break;
    swing_steps_ = 1e-3;
    for (std::size_t i = 0; i < count; ++i) {
      swing_steps_ = std::max(swing_steps_, std::abs(motion.acceleration[i] + course_[i] * braking_) * per_jerk[i]);
    }
  }
  const double left = 1 - braking_ * swing_steps_ / 2;
  const double easing = braking_ * by_jerk;
  straight_ = (1 + reserve) * (left * left / (2 * braking_) + braking_ * easing * easing / 24) +
              reserve * swing_steps_ / 2 + lag_steps;
  steps_ = swing_steps_ + straight_ / std::max(left, 0.3);
}

void StopPath::at(double share, Joints& position) const noexcept {
  const double swung = std::min(share * steps_, swing_steps_);
  const double done = swung / swing_steps_;
  const double to_do = 1 - done;
  const double along =
      swung * (1 - braking_ * swung * done / 6) + straight_ * (share * steps_ - swung) / (steps_ - swing_steps_);
  const double behind = swing_steps_ * swing_steps_ * (1 - to_do * to_do * to_do) / 6;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const double now = motion_.position[i];
    const double free = now + (course_[i] * along - motion_.acceleration[i] * behind);
    position[i] = std::min(std::max(free, std::min(axes_[i].low, now)), std::max(axes_[i].high, now));
  }
}

double StopPath::way(std::size_t joint) const noexcept {
  return std::abs(course_[joint]) * (swing_steps_ + straight_) +
         std::abs(motion_.acceleration[joint]) * swing_steps_ * swing_steps_ / 6;
}

double StopPath::leeway(std::size_t joint) const noexcept {
  const Rates& rates = axes_[joint].planned;
  const double push = std::abs(motion_.acceleration[joint]) + rates.jerk * (1 + swing_steps_ / 2);
  return 5 * std::abs(course_[joint]) + 1.5 * push * (steps_ + 2);
}

}  // namespace linegate::guard
