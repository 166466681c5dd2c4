#pragma once

#include <memory>
#include <span>
#include <type_traits>

#include "guard/core/config.hpp"

namespace linegate::guard {

class Lookout;

using Values = std::span<const double>;
using Output = std::span<double>;

/// One arm, gripper or chassis: what turns a goal into a command that keeps its limits. In each step the guard calls
/// `observe`, then `follow` or `brake`, then `commit` once the audit has approved.
class Group {
 public:
  virtual ~Group() = default;

  /// How many numbers make a goal, and how many a state or an output.
  [[nodiscard]] virtual std::size_t inputs() const noexcept = 0;
  [[nodiscard]] virtual std::size_t outputs() const noexcept = 0;
  /// Whether a goal is a place, which stays safe to go to for a while, rather than a rate or a force.
  [[nodiscard]] virtual bool takes_places() const noexcept { return false; }
  /// Whether goals are taken one after another as they are, with no curve between them.
  [[nodiscard]] virtual bool takes_steps() const noexcept { return false; }
  [[nodiscard]] virtual bool needs_velocity() const noexcept { return false; }

  /// Comes to rest at `position`, and writes the command that stays there.
  virtual void start(Values position, Output out) noexcept = 0;
  /// Writes the goal that means "carry on as now".
  virtual void present_goal(Joints& goal) const noexcept = 0;
  /// Puts a finite goal into the form in which it can be interpolated with the one `before`, or refuses it.
  [[nodiscard]] virtual Finding admit(Joints& /*goal*/, const Joints& /*before*/) const noexcept { return {}; }

  /// `position` is empty when there is no valid state. A finding latches a stop.
  [[nodiscard]] virtual Finding observe(Values position, Values velocity) noexcept = 0;
  /// From now on `follow` keeps to this share of the speed limits, which is above 0 and at most 1.
  virtual void set_pace(double share) noexcept = 0;
  /// Proposes a command. A finding says why it is not the goal.
  [[nodiscard]] virtual Finding follow(const Joints& goal, Output out) noexcept = 0;
  /// Proposes a command that brakes, or holds.
  virtual void brake(Output out) noexcept = 0;
  /// Tells the other arms' lookouts how it moves: as last observed or committed, or as proposed since.
  virtual void announce() noexcept {}
  virtual void announce_proposal() noexcept {}
  virtual void commit() noexcept = 0;
  /// Stops dead. The last resort, for when even braking fails the audit.
  virtual void halt(Output out) noexcept = 0;

  [[nodiscard]] virtual bool at_rest() const noexcept = 0;
  /// Whether only the robot's own brakes can hold it now.
  [[nodiscard]] virtual bool needs_brakes() const noexcept { return false; }
  /// What the robot adds to each output by itself, if anything.
  [[nodiscard]] virtual Values added_by_robot() const noexcept { return {}; }

  /// All that it keeps from one step to the next. It holds no pointer.
  [[nodiscard]] virtual std::span<std::byte> memory() noexcept = 0;
};

template <class Memory>
  requires std::is_trivially_copyable_v<Memory>
std::span<std::byte> bytes_of(Memory& memory) noexcept {
  return std::as_writable_bytes(std::span{&memory, 1});
}

/// Each borrows what it is given. An arm without link checks has no lookout.
[[nodiscard]] std::unique_ptr<Group> make_motion_arm(const ArmConfig& arm, const Timing& timing, Lookout* lookout);
[[nodiscard]] std::unique_ptr<Group> make_torque_arm(const ArmConfig& arm, const Timing& timing, Lookout* lookout);
[[nodiscard]] std::unique_ptr<Group> make_gripper(const GripperConfig& gripper, const Timing& timing);
[[nodiscard]] std::unique_ptr<Group> make_chassis(const ChassisConfig& chassis, const Timing& timing);

}  // namespace linegate::guard
