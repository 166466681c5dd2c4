// A gripper: one number, which is a position or a force. What it holds stops it short of its command, and that
// difference is its grip. So it never looks at where it is, and a stop or a reset goes on sending what was last sent.

#include <utility>

#include "guard/core/group.hpp"

namespace linegate::guard {
namespace {

class Gripper final : public Group {
 public:
  Gripper(const GripperConfig& gripper, const Timing& timing)
      : gripper_(gripper), change_max_(gripper.rate * seconds_of(timing.period)) {}

  std::size_t inputs() const noexcept override { return 1; }
  std::size_t outputs() const noexcept override { return 1; }
  bool takes_places() const noexcept override { return true; }
  bool takes_steps() const noexcept override { return true; }
  bool at_rest() const noexcept override { return true; }
  void set_pace(double share) noexcept override { pace_ = presses() ? 1 : share; }
  std::span<std::byte> memory() noexcept override { return bytes_of(sent_); }

  void start(Values position, Output out) noexcept override {
    if (!std::exchange(started_, true)) sent_ = presses() ? 0 : position[0];
    brake(out);
  }

  void present_goal(Joints& goal) const noexcept override { goal = {sent_}; }
  Finding observe(Values /*position*/, Values /*velocity*/) noexcept override { return {}; }
  void brake(Output out) noexcept override { out[0] = proposal_ = sent_; }
  void halt(Output out) noexcept override { brake(out); }
  void commit() noexcept override { sent_ = proposal_; }

  Finding follow(const Joints& goal, Output out) noexcept override {
    const double target = std::clamp(goal[0], gripper_.low, gripper_.high);
    const double most = change_max_ * pace_;
    const bool reaches = std::abs(target - sent_) <= most * (1 + 1e-12);
    out[0] = proposal_ = reaches ? target : sent_ + std::copysign(most * (1 - 1e-9), target - sent_);
    if (target != goal[0]) return {presses() ? Cause::torque : Cause::position, 0};
    return reaches ? Finding{} : Finding{presses() ? Cause::torque_rate : Cause::velocity, 0};
  }

 private:
  bool presses() const noexcept { return gripper_.mode == Mode::torque; }

  const GripperConfig& gripper_;
  double change_max_;
  double pace_ = 1;
  bool started_ = false;
  double sent_ = 0;
  double proposal_ = 0;
};

}  // namespace

std::unique_ptr<Group> make_gripper(const GripperConfig& gripper, const Timing& timing) {
  return std::make_unique<Gripper>(gripper, timing);
}

}  // namespace linegate::guard
