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
        arm_(std::get_if<ArmConfig>(&config->groups[0])),
        rated_(start.size()) {}

  Result step(const Row& command) { return step({command, now}, robot.state(now)); }

  Result step(const Command& command, const State& state) {
    result = guard.step(command, state, now);
    robot.follow(result);
    now += guard.config().timing.period;
    const State after = robot.state(now);
    for (std::size_t g = 0; g < guard.config().groups.size(); ++g) {
      const std::size_t first = guard.config().layout[g].first_output;
      const GroupConfig& group = guard.config().groups[g];
      if (const auto* arm = std::get_if<ArmConfig>(&group)) judge(*arm, first, after);
      if (const auto* gripper = std::get_if<GripperConfig>(&group)) judge(*gripper, first);
    }
    has_stepped_ = true;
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

  /// Of the first group.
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

  static Joints joints_of(const Row& row, std::size_t first = 0) {
    Joints joints{};
    std::copy_n(&row[first], std::min(row.size() - first, joints_max), joints.begin());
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

  void judge(const GripperConfig& gripper, std::size_t at) {
    const double sent = result.values[at];
    note(Cause::position, 1 + 1e3 * std::max(sent - gripper.high, gripper.low - sent));
    if (has_stepped_) note(Cause::velocity, std::abs(sent - rated_[at]) / dt / gripper.rate);
    position[at] = rated_[at] = sent;
  }

  void judge(const ArmConfig& arm, std::size_t first, const State& state) {
    const Joints position_before = joints_of(position, first);
    const Joints velocity_before = joints_of(velocity, first);
    for (std::size_t i = first; i < first + arm.limits.size(); ++i) {
      const JointLimits& limits = arm.limits[i - first];
      const double q = state.position[i];
      const double a = (state.velocity[i] - velocity[i]) / dt;
      note(Cause::position,
           1 + 1e3 * std::max(q > position[i] ? q - limits.high : 0, q < position[i] ? limits.low - q : 0));
      note(Cause::velocity, std::abs(state.velocity[i]) / limits.velocity);
      if (arm.mode != Mode::torque) {
        note(Cause::acceleration, std::abs(a) / limits.acceleration);
        note(Cause::jerk, std::abs(a - acceleration[i]) / dt / limits.jerk);
      }
      position[i] = q;
      velocity[i] = state.velocity[i];
      acceleration[i] = a;
    }
    if (!arm.checks_torque && arm.planes.empty() && arm.tool_speed == unbounded) return;

    Placement before;
    place(arm.chain, position_before, before);
    const Joints torque =
        inverse_dynamics(arm.chain, before, velocity_before, joints_of(acceleration, first), arm.gravity);
    for (std::size_t i = 0; i < arm.limits.size(); ++i) {
      const double rated = arm.mode == Mode::torque ? result.values[first + i] : torque[i];
      note(Cause::torque, std::abs(torque[i]) / arm.limits[i].torque);
      if (has_stepped_) note(Cause::torque_rate, std::abs(rated - rated_[first + i]) / dt / arm.limits[i].torque_rate);
      rated_[first + i] = rated;
    }
    if (arm.planes.empty() && arm.tool_speed == unbounded) return;
    Placement after;
    place(arm.chain, joints_of(position, first), after);
    const Vec3 at = after.tip.origin;
    note(Cause::tool_speed, norm(at - before.tip.origin) / dt / arm.tool_speed);
    for (const Plane& plane : arm.planes) {
      if (dot(plane.normal, at - before.tip.origin) < -1e-12)
        note(plane.cause, 1 + plane.offset - dot(plane.normal, at));
    }
  }

  const ArmConfig* arm_;
  Row rated_;  // The last of each torque, and of what a gripper was sent.
  bool has_stepped_ = false;
  std::array<double, cause_names.size()> worst_{};
  std::array<double, cause_names.size()> when_{};
};

}  // namespace linegate::guard
