// A vehicle that steers like a bicycle: its lateral acceleration is speed^2 tan(steering) / wheelbase.

#include "guard/core/group.hpp"

namespace linegate::guard {
namespace {

constexpr double inside = 1 - 1e-9;
constexpr double outside = 1 + 1e-12;

double tan_of(double angle) noexcept {
  const auto [sin, cos] = sin_cos(std::abs(angle));
  return sin / cos;
}

class Chassis final : public Group {
 public:
  Chassis(const ChassisConfig& chassis, const Timing& timing)
      : chassis_(chassis), period_s_(seconds_of(timing.period)) {}

  std::size_t inputs() const noexcept override { return 2; }
  std::size_t outputs() const noexcept override { return 2; }
  bool at_rest() const noexcept override { return sent_.speed == 0; }
  void set_pace(double share) noexcept override { pace_ = share; }
  std::span<std::byte> memory() noexcept override { return bytes_of(sent_); }

  void start(Values position, Output out) noexcept override { propose(sent_ = {position[0], position[1]}, out); }
  void halt(Output out) noexcept override { propose(sent_ = {0, sent_.steering}, out); }
  void present_goal(Joints& goal) const noexcept override { goal = {sent_.speed, sent_.steering}; }
  Finding observe(Values /*position*/, Values /*velocity*/) noexcept override { return {}; }
  void commit() noexcept override { sent_ = proposal_; }

  void brake(Output out) noexcept override { propose({speed_towards(0), sent_.steering}, out); }

  Finding follow(const Joints& goal, Output out) noexcept override {
    Finding finding;
    const auto limit = [&](double& value, double limited, Finding why) {
      if (limited != value) finding = finding.or_else(why);
      value = limited;
    };
    Drive next{goal[0], goal[1]};
    limit(next.speed, std::clamp(next.speed, -chassis_.reverse_speed * pace_, chassis_.speed * pace_),
          {Cause::speed, 0});
    limit(next.steering, std::clamp(next.steering, -chassis_.steering_angle, chassis_.steering_angle),
          {Cause::steering_angle, 1});
    // The curve is kept, and the speed gives way to it.
    limit(next.speed, speed_for(next), {Cause::lateral_acceleration, 0});
    limit(next.steering, towards(sent_.steering, next.steering, chassis_.steering_rate), {Cause::steering_rate, 1});
    limit(next.speed, speed_for(next), {Cause::lateral_acceleration, 0});
    limit(next.speed, speed_towards(next.speed), {Cause::acceleration, 0});
    // Until it has slowed down, the steering waits.
    limit(next.steering, steering_for(next), {Cause::lateral_acceleration, 1});
    propose(next, out);
    return finding;
  }

 private:
  struct Drive {
    double speed, steering;
  };

  void propose(const Drive& drive, Output out) noexcept {
    proposal_ = drive;
    out[0] = drive.speed;
    out[1] = drive.steering;
  }

  double towards(double from, double to, double rate) const noexcept {
    const double most = rate * period_s_;
    return std::abs(to - from) <= most * outside ? to : from + std::copysign(most * inside, to - from);
  }

  double speed_towards(double wanted) const noexcept {
    const double now = sent_.speed;
    const bool slowing = (wanted - now) * now < 0;
    const double next = towards(now, wanted, slowing ? chassis_.deceleration : chassis_.acceleration);
    // Past a standstill, the lower of the two limits holds.
    if (next * now >= 0 || std::abs(next - now) <= chassis_.acceleration * period_s_) return next;
    return 0;
  }

  /// The lateral acceleration as a share of its limit.
  double lateral_share(const Drive& drive) const noexcept {
    return drive.speed * drive.speed * tan_of(drive.steering) / (chassis_.wheelbase * chassis_.lateral_acceleration);
  }

  double speed_for(const Drive& drive) const noexcept {
    const double share = lateral_share(drive);
    return share <= 1 ? drive.speed : drive.speed * inside / std::sqrt(share);
  }

  double steering_for(const Drive& drive) const noexcept {
    const double wanted = lateral_share(drive);
    if (wanted <= 1) return drive.steering;
    const double held = lateral_share({drive.speed, sent_.steering});
    if (held >= wanted) return drive.steering;
    // The share is convex in the steering angle, so its chord errs on the safe side.
    return sent_.steering + (drive.steering - sent_.steering) * std::max((inside - held) / (wanted - held), 0.0);
  }

  const ChassisConfig& chassis_;
  double period_s_;
  double pace_ = 1;
  Drive sent_{};
  Drive proposal_{};
};

}  // namespace

std::unique_ptr<Group> make_chassis(const ChassisConfig& chassis, const Timing& timing) {
  return std::make_unique<Chassis>(chassis, timing);
}

}  // namespace linegate::guard
