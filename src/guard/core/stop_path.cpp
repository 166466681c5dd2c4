#include "guard/core/stop_path.hpp"

namespace linegate::guard {
namespace {

// The path is this much longer than the planned stop, so a stop that begins in time gains room as it goes.
constexpr double reserve = 0.2;
constexpr int refinements = 3;

}  // namespace

Brakes::Brakes(Axes own, double lag) noexcept : axes(own), lag_steps(lag) {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    per_acceleration[i] = 1 / axes[i].planned.acceleration;
    per_jerk[i] = 1 / axes[i].planned.jerk;
  }
}

StopPath::StopPath(const Brakes& brakes, const Motion& motion) noexcept : axes_(brakes.axes), motion_(motion) {
  const auto& [axes, lag_steps, per_acceleration, per_jerk] = brakes;
  const std::size_t count = axes.size();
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

void StopPath::cut(std::span<Joints> positions) const noexcept {
  const std::size_t count = axes_.size();
  Joints least;
  Joints most;
  for (std::size_t i = 0; i < count; ++i) {
    least[i] = std::min(axes_[i].low, motion_.position[i]);
    most[i] = std::max(axes_[i].high, motion_.position[i]);
  }
  const double piece_steps = steps_ / static_cast<double>(positions.size() - 1);
  const double per_swing = 1 / swing_steps_;
  const double pace = straight_ / (steps_ - swing_steps_);
  constexpr double sixth = 1.0 / 6;
  for (std::size_t k = 1; k < positions.size(); ++k) {
    const double steps = piece_steps * static_cast<double>(k);
    const double swung = std::min(steps, swing_steps_);
    const double to_do = 1 - swung * per_swing;
    const double along = swung * (1 - braking_ * swung * swung * per_swing * sixth) + pace * (steps - swung);
    const double behind = swing_steps_ * swing_steps_ * (1 - to_do * to_do * to_do) * sixth;
    for (std::size_t i = 0; i < count; ++i) {
      const double free = motion_.position[i] + (course_[i] * along - motion_.acceleration[i] * behind);
      positions[k][i] = std::min(std::max(free, least[i]), most[i]);
    }
  }
}

double StopPath::way(std::size_t joint) const noexcept {
  return std::abs(course_[joint]) * (swing_steps_ + straight_) +
         std::abs(motion_.acceleration[joint]) * swing_steps_ * swing_steps_ * (1.0 / 6);
}

double StopPath::leeway(std::size_t joint) const noexcept {
  const Rates& rates = axes_[joint].planned;
  const double push = std::abs(motion_.acceleration[joint]) + rates.jerk * (1 + swing_steps_ / 2);
  return 5 * std::abs(course_[joint]) + 1.5 * push * (steps_ + 2);
}

void cut_rest(std::span<const JointStop> joints, double steps_taken, const Joints& from,
              std::span<Joints> positions) noexcept {
  double steps_left = 0;
  Joints begun;
  for (std::size_t i = 0; i < joints.size(); ++i) {
    steps_left = std::max(steps_left, joints[i].steps() - steps_taken);
    begun[i] = joints[i].after(steps_taken).position;
  }
  for (std::size_t k = 1; k < positions.size(); ++k) {
    // The arm is fastest at first.
    const double share = static_cast<double>(k) / static_cast<double>(positions.size() - 1);
    const double steps = steps_taken + steps_left * share * (0.625 + 0.375 * share);
    for (std::size_t i = 0; i < joints.size(); ++i)
      positions[k][i] = from[i] + (joints[i].after(steps).position - begun[i]);
  }
}

}  // namespace linegate::guard
