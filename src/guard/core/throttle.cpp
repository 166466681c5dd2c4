#include "guard/core/throttle.hpp"

namespace linegate::guard {
namespace {

// Others stand in for a joint only while that takes at most ten times its own speed.
constexpr double freedom_min = 0.01;

}  // namespace

Finding Throttle::scale_to_speed_limits(Joints& velocity) const noexcept {
  double share = 1;
  Finding finding;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    if (std::abs(velocity[i]) * share <= paced_[i].hard.velocity) continue;
    share = paced_[i].planned.velocity / std::abs(velocity[i]);
    finding = {Cause::velocity, i};
  }
  if (TipSpeed{jacobian_, arm_.step_tool_speed}.headroom(velocity, axes_.size()) < share) {
    share = planned_tip_speed().headroom(velocity, axes_.size());
    finding = Cause::tool_speed;
  }
  for (std::size_t i = 0; finding && i < axes_.size(); ++i) velocity[i] *= share;
  return finding;
}

double Throttle::room_ahead(std::size_t joint, double velocity) const noexcept {
  const double position = motion_.position[joint];
  return std::max(velocity < 0 ? position - axes_[joint].low : axes_[joint].high - position, 0.0);
}

Finding Throttle::clip_to_position_limits(Joints& velocity) const noexcept {
  Finding finding;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const double most_squared = 2 * axes_[i].brake.acceleration * room_ahead(i, velocity[i]);
    if (velocity[i] * velocity[i] <= most_squared) continue;
    // Until it has to brake, it stays in step with them.
    const double speed = velocity[i] < 0 ? -motion_.velocity[i] : motion_.velocity[i];
    const Rates& planned = axes_[i].planned;
    const AxisState pushing{std::max(speed, 0.0) + planned.acceleration, planned.acceleration};
    if (surely_fits(pushing, 0.9 * room_ahead(i, velocity[i]), planned)) continue;
    velocity[i] = most_squared > 0 ? std::copysign(std::sqrt(most_squared), velocity[i]) : 0;
    finding = {Cause::position, i};
  }
  return finding;
}

Throttle::Approach Throttle::nearest_limit(const Joints& velocity, unsigned relieved) const noexcept {
  double steps = 1e12;
  std::size_t nearest = 0;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    // A joint that barely moves is left to the limiter, so that it cannot block the others.
    const double room = room_ahead(i, velocity[i]) + axes_[i].noise;
    if (std::abs(velocity[i]) * steps <= room || std::abs(velocity[i]) < 1e-9 * axes_[i].hard.velocity) continue;
    if ((relieved >> i & 1) != 0) continue;
    steps = room / std::abs(velocity[i]);
    nearest = i;
  }
  const double share = approach_speed(steps, rates_along(axes_, &Axis::planned, velocity));
  return {nearest, share < 1e-9 ? 0 : share};
}

Finding Throttle::scale_to_position_limits(Joints& velocity) const noexcept {
  const std::size_t count = axes_.size();
  Approach approach = nearest_limit(velocity, 0);
  Finding slowed;
  // Motions that leave the tip where it is: each moves one relieved joint by one, and none of those before it.
  struct Spent {
    std::size_t joint;
    Joints motion;
  };
  std::array<Spent, joints_max - 6> spent;
  unsigned relieved = 0;
  for (std::size_t k = 0; arm_.aids.redundancy && approach.share < 1 && k + 6 < count; ++k) {
    const std::size_t joint = approach.joint;
    Joints motion = inverse_.self_motion(joint);
    for (const auto& [earlier, own] : std::span{spent}.first(k)) {
      const double overlap = motion[earlier];
      for (std::size_t i = 0; i < count; ++i) motion[i] -= own[i] * overlap;
    }
    const double freedom = motion[joint];
    if (freedom < freedom_min) break;
    const double change = velocity[joint] * (approach.share - 1);
    for (std::size_t i = 0; i < count; ++i) velocity[i] += (motion[i] /= freedom) * change;
    spent[k] = {joint, motion};
    relieved |= 1U << joint;
    slowed = scale_to_speed_limits(velocity).or_else(slowed);
    approach = nearest_limit(velocity, relieved);
  }
  if (approach.share >= 1) return slowed;
  for (std::size_t i = 0; i < count; ++i) velocity[i] *= approach.share;
  return {Cause::position, approach.joint};
}

}  // namespace linegate::guard
