#pragma once

// What the tests share: configurations from text, and a guard on an ideal robot whose output is judged by its own
// finite differences.

#include <gtest/gtest.h>

#include "common/files/file.hpp"
#include "guard/core/load.hpp"
#include "guard/core/playback.hpp"
#include "guard/robot/dynamics.hpp"

namespace linegate::guard {

using Row = std::vector<double>;

inline const std::string example_arm = "urdf: examples/guard/arm.urdf\n";
inline const std::string usual_limits = "limits: {acceleration: 10, jerk: 5000}\n";

/// `urdf`, if given, stands for the file that `yaml` names.
inline Expected<std::shared_ptr<const Config>> config_of(const std::string& yaml, const std::string& urdf = {}) {
  return load_config("test.yaml", [&](const std::filesystem::path& path) -> Expected<std::string> {
    if (path == "test.yaml") return yaml;
    return urdf.empty() ? files::read_file(path, 1 << 20) : urdf;
  });
}

class Trial {
 public:
  Trial(const std::string& yaml, const Row& start, const std::string& urdf = {})
      : Trial(config_of(yaml, urdf).map_error([](const std::string& why) { throw std::runtime_error{why}; }).value(),
              start) {}

  Trial(const std::shared_ptr<const Config>& config, const Row& start)
      : guard(config, start),
        robot(*config, start),
        position(start),
        velocity(start.size()),
        acceleration(start.size()),
        dt(seconds_of(config->timing.period)),
        arm_(std::get_if<ArmConfig>(&config->groups[0])) {}

  Result step(const Row& command) { return step({command, now}, robot.state(now)); }

  Result step(const Command& command, const State& state) {
    result = guard.step(command, state, now);
    robot.follow(result);
    now += guard.config().timing.period;
    if (arm_) judge();
    return result;
  }

  Result hold(const Row& command, int steps) {
    for (int i = 0; i < steps; ++i) step(command);
    return result;
  }

  [[nodiscard]] Row sent() const { return {result.values.begin(), result.values.end()}; }
  [[nodiscard]] double speed() const {
    return std::abs(std::ranges::max(velocity, {}, [](double v) { return std::abs(v); }));
  }

  [[nodiscard]] Frame tip() const {
    Placement placement;
    place(arm_->chain, joints_of(position), placement);
    return placement.tip;
  }

  /// Each limit that was broken, with its worst share, or nothing.
  [[nodiscard]] std::string broken(double tolerance = 1e-6) const {
    std::string text;
    for (std::size_t i = 0; i < worst_.size(); ++i) {
      if (worst_[i] > 1 + tolerance) text += fmt::format("{} {} at {} s; ", cause_names[i], worst_[i], when_[i]);
    }
    return text;
  }

  static Joints joints_of(const Row& row) {
    Joints joints{};
    std::ranges::copy(row, joints.begin());
    return joints;
  }

  Guard guard;
  IdealRobot robot;
  Instant now{};
  Result result{};
  Row position, velocity, acceleration;
  double dt;

 private:
  void note(Cause limit, double share) {
    const auto i = static_cast<std::size_t>(limit);
    if (share <= worst_[i]) return;
    worst_[i] = std::isnan(share) ? unbounded : share;
    when_[i] = seconds_of(now.time_since_epoch());
  }

  void judge() {
    const State state = robot.state(now);
    const Joints position_before = joints_of(position);
    const Joints velocity_before = joints_of(velocity);
    for (std::size_t i = 0; i < position.size(); ++i) {
      const JointLimits& limits = arm_->limits[i];
      const double q = state.position[i];
      const double a = (state.velocity[i] - velocity[i]) / dt;
      note(Cause::position,
           1 + 1e3 * std::max(q > position[i] ? q - limits.high : 0, q < position[i] ? limits.low - q : 0));
      note(Cause::velocity, std::abs(state.velocity[i]) / limits.velocity);
      if (arm_->mode != Mode::torque) {
        note(Cause::acceleration, std::abs(a) / limits.acceleration);
        note(Cause::jerk, std::abs(a - acceleration[i]) / dt / limits.jerk);
      }
      position[i] = q;
      velocity[i] = state.velocity[i];
      acceleration[i] = a;
    }
    if (!arm_->checks_torque && arm_->planes.empty() && arm_->tool_speed == unbounded) return;

    Placement before;
    place(arm_->chain, position_before, before);
    const Joints torque =
        inverse_dynamics(arm_->chain, before, velocity_before, joints_of(acceleration), arm_->gravity);
    for (std::size_t i = 0; i < position.size(); ++i) {
      const double rated = arm_->mode == Mode::torque ? result.values[i] : torque[i];
      note(Cause::torque, std::abs(torque[i]) / arm_->limits[i].torque);
      if (has_torque_) note(Cause::torque_rate, std::abs(rated - torque_[i]) / dt / arm_->limits[i].torque_rate);
      torque_[i] = rated;
    }
    has_torque_ = true;
    if (arm_->planes.empty() && arm_->tool_speed == unbounded) return;
    const Vec3 at = tip().origin;
    note(Cause::tool_speed, norm(at - before.tip.origin) / dt / arm_->tool_speed);
    for (const Plane& plane : arm_->planes) {
      if (dot(plane.normal, at - before.tip.origin) < -1e-12)
        note(plane.cause, 1 + plane.offset - dot(plane.normal, at));
    }
  }

  const ArmConfig* arm_;
  Joints torque_{};
  bool has_torque_ = false;
  std::array<double, cause_names.size()> worst_{};
  std::array<double, cause_names.size()> when_{};
};

}  // namespace linegate::guard
