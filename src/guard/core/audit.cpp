#include "guard/core/audit.hpp"

namespace linegate::guard {

Audit::Audit(const GroupConfig& group, Duration period) noexcept {
  const double dt = seconds_of(period);
  constexpr double rounding = 1e-12;
  if (const auto* chassis = std::get_if<ChassisConfig>(&group)) {
    const double change = std::max(chassis->acceleration, chassis->deceleration) * dt;
    channels_[0] = {-chassis->reverse_speed, chassis->speed, change, unbounded, unbounded, rounding};
    channels_[1] = {
        -chassis->steering_angle, chassis->steering_angle, chassis->steering_rate * dt, unbounded, unbounded, rounding};
    return;
  }
  if (const auto* gripper = std::get_if<GripperConfig>(&group)) {
    channels_[0] = {gripper->low, gripper->high, gripper->rate * dt, unbounded, unbounded, rounding};
    return;
  }
  const auto& arm = *std::get_if<ArmConfig>(&group);
  for (std::size_t i = 0; i < arm.limits.size(); ++i) {
    const JointLimits& joint = arm.limits[i];
    if (arm.mode == Mode::position || arm.mode == Mode::pose) {
      channels_[i] = {
          joint.low, joint.high, joint.velocity * dt, joint.acceleration * dt * dt, joint.jerk * dt * dt * dt,
          rounding};
    } else if (arm.mode == Mode::torque) {
      channels_[i] = {-joint.torque, joint.torque, joint.torque_rate * dt, unbounded, unbounded, rounding};
    } else {
      channels_[i] = {-joint.velocity,      joint.velocity, joint.acceleration * dt,
                      joint.jerk * dt * dt, unbounded,      rounding / dt};
    }
  }
}

Finding Audit::check(std::span<const double> command, std::span<const double> added) const noexcept {
  for (std::size_t i = 0; i < command.size(); ++i) {
    const Channel& channel = channels_[i];
    const double value = command[i];
    const double rounding = channel.rounding + 4e-15 * std::abs(value);
    const auto within = [&](double difference, double bound) {
      return std::abs(difference) <= bound * (1 + 1e-6) + rounding;
    };
    const double first = value - channel.sent[0];
    const double first_before = channel.sent[0] - channel.sent[1];
    const double second = first - first_before;
    const double third = second - (first_before - (channel.sent[1] - channel.sent[2]));
    // A value that starts out of range may stay or come back.
    const double total = added.empty() ? value : value + added[i];
    const bool in_range =
        (total <= channel.high + rounding || first <= 0) && (total >= channel.low - rounding || first >= 0);
    // Asked this way round because NaN fails every comparison.
    const bool safe = std::isfinite(value) && in_range && within(first, channel.first) &&
                      within(second, channel.second) && within(third, channel.third);
    if (!safe) return {Cause::audit, i};
  }
  return {};
}

void Audit::record(std::span<const double> command) noexcept {
  for (std::size_t i = 0; i < command.size(); ++i) {
    auto& sent = channels_[i].sent;
    sent[2] = sent[1];
    sent[1] = sent[0];
    sent[0] = command[i];
  }
}

void Audit::rest_at(std::span<const double> command) noexcept {
  for (int i = 0; i < 3; ++i) record(command);
}

}  // namespace linegate::guard
