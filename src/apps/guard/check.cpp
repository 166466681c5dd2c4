#include <fmt/ranges.h>

#include "apps/guard/commands.hpp"
#include "guard/core/cell.hpp"
#include "guard/core/load.hpp"

namespace linegate::guard {
namespace {

std::string shown(double limit) { return std::isinf(limit) ? "-" : fmt::format("{:.5g}", limit); }

void describe(const ArmConfig& arm, double period_s) {
  fmt::print("{} joints in {} mode\n", arm.limits.size(), mode_names[static_cast<std::size_t>(arm.mode)]);
  std::size_t width = 5;
  for (const Joint& joint : arm.chain.joints) width = std::max(width, joint.name.size());
  const auto print_row = [&](std::string_view name, const std::vector<std::string>& cells) {
    fmt::print("{:<{}} {:>13}\n", name, width, fmt::join(cells, ""));
  };
  print_row("joint",
            {"low", "high", "velocity", "acceleration", "braking", "jerk", "torque", "gravity", "torque rate"});
  for (std::size_t i = 0; i < arm.limits.size(); ++i) {
    const JointLimits& own = arm.limits[i];
    const double braking = arm.axes[i].brake.acceleration / (period_s * period_s);
    print_row(arm.chain.joints[i].name,
              {shown(own.low), shown(own.high), shown(own.velocity), shown(own.acceleration), shown(braking),
               shown(own.jerk), shown(own.torque),
               arm.checks_torque ? fmt::format("{:.2f}", arm.gravity_torque[i]) : "-", shown(own.torque_rate)});
  }
  if (!arm.checks_torque) {
    fmt::print("torque is not checked: {}\n", arm.chain.has_inertia() ? "it is off" : "the URDF has no inertias");
  }
  if (const Vec3& at = arm.world_from_base.origin; norm(at) > 0)
    fmt::print("its base stands at [{:g}, {:g}, {:g}]\n", at.x, at.y, at.z);
  if (arm.tool_speed != unbounded) fmt::print("the tip keeps to {} m/s\n", arm.tool_speed);
  if (!arm.planes.empty()) fmt::print("planes that bound the tip: {}\n", arm.planes.size());
}

void describe(const GripperConfig& gripper, double /*period_s*/) {
  fmt::print("a gripper in {} mode, from {} to {}{}\n", mode_names[static_cast<std::size_t>(gripper.mode)], gripper.low,
             gripper.high, gripper.rate == unbounded ? "" : fmt::format(", by up to {} a second", gripper.rate));
}

void describe(const ChassisConfig& chassis, double /*period_s*/) {
  fmt::print("a chassis with a wheelbase of {} m\n", chassis.wheelbase);
  fmt::print("speed from {} to {} m/s, gained at {} m/s2 and lost at {} m/s2\n", -chassis.reverse_speed, chassis.speed,
             chassis.acceleration, chassis.deceleration);
  fmt::print("steering up to {} rad at {} rad/s, and {} m/s2 sideways\n", chassis.steering_angle, chassis.steering_rate,
             chassis.lateral_acceleration);
}

void describe(const Figure& figure) {
  fmt::print("{} capsules are kept {:g} mm clear, in {} pairs\n", figure.parts.size(), 1e3 * figure.margin,
             figure.pairs);
  std::vector<std::string_view> bare;
  for (std::size_t link = 0; link < figure.links.size(); ++link) {
    const auto covers = [&](const Part& part) { return std::ranges::count(part.links, link) > 0; };
    if (std::ranges::none_of(figure.parts, covers)) bare.push_back(figure.links[link]);
  }
  if (!bare.empty()) fmt::print("links with no capsule: {}\n", fmt::join(bare, ", "));
  for (const auto& [links, share] : figure.crowded) {
    if (share < 0.1) continue;
    fmt::print("{} are within the margin in {:.0f}% of poses, {}\n", links, 100 * share,
               share < crowding_max ? "which the arm keeps out of" : "and are not checked");
  }
}

}  // namespace

Expected<void> check(const std::string& file) {
  return load_config(file).map([&](const auto& config) {
    const Timing& timing = config->timing;
    fmt::print("{} is valid:", file);
    for (std::size_t i = 0; i < config->groups.size(); ++i) {
      const std::string& name = config->layout[i].name;
      fmt::print("{} ", name.empty() ? "" : fmt::format("{}{}:", i == 0 ? "\n" : "", name));
      std::visit([&](const auto& kind) { describe(kind, seconds_of(timing.period)); }, config->groups[i]);
      for (const Figure& figure : config->cell ? config->cell->figures : std::span<const Figure>{}) {
        if (figure.group == i) describe(figure);
      }
    }
    const auto ms = [](Duration duration) { return static_cast<double>(duration.count()) / 1e6; };
    fmt::print("a step every {} ms, a command every {} ms; a stop when a command is {} ms old, or the state {} ms\n",
               ms(timing.period), ms(timing.command_period), ms(timing.command_timeout), ms(timing.state_timeout));
    fmt::print("command columns: t,{}\n", fmt::join(config->inputs, ","));
  });
}

}  // namespace linegate::guard
