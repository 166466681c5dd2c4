#include "guard/core/limiter.hpp"

namespace linegate::guard {
namespace {

/// A joint beyond a limit has no room that way, and all the room that it likes the other way.
double room_of(double gap) noexcept { return std::max(gap, 0.0); }

}  // namespace

Finding breach(Axes axes, const Motion& motion, const Joints& next) noexcept {
  const std::size_t count = axes.size();
  for (std::size_t i = 0; i < count; ++i) {
    if (!(std::abs(motion.velocity[i] + next[i]) <= axes[i].hard.velocity + axes[i].noise)) return {Cause::velocity, i};
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (std::abs(next[i]) > axes[i].hard.acceleration + axes[i].noise) return {Cause::acceleration, i};
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Axis& axis = axes[i];
    if (std::abs(next[i] - motion.acceleration[i]) > axis.hard.jerk + axis.noise) return {Cause::jerk, i};
    const AxisState state = motion.of(i).after(next[i]);
    if (overspeeds(next[i] < 0 ? -state : state, axis.hard.velocity + axis.noise, axis.brake.jerk + axis.noise)) {
      return {Cause::velocity, i};
    }
    if (!fits(state, room_of(axis.high - motion.position[i] + axis.noise), axis.brake) ||
        !fits(-state, room_of(motion.position[i] - axis.low + axis.noise), axis.brake)) {
      return {Cause::position, i};
    }
  }
  return {};
}

bool can_stop(const Axis& axis, double position, AxisState state, const Rates& rates) noexcept {
  constexpr double rounded = 1 + 1e-5;
  const auto stays_within = [&](AxisState towards, double gap) {
    const double room = room_of(gap) * rounded + axis.noise;
    return !overspeeds(towards, axis.hard.velocity * rounded, rates.jerk) &&
           (surely_fits(towards, room, rates) || braking_distance(towards, rates) <= room);
  };
  return stays_within(state, axis.high - position) && stays_within(-state, position - axis.low);
}

Box box_of(Axes axes, const Motion& motion) noexcept {
  Box box;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    // Neither end passes the quickest stop, which keeps every limit, so the two cannot cross.
    const auto end = [&](AxisState state, double gap) {
      const double most = std::min(state.acceleration + axis.utmost.jerk, axis.utmost.acceleration);
      return ceiling(state, most, room_of(gap), axis.utmost, axis.hard);
    };
    box.high[i] = end(motion.of(i), axis.high - motion.position[i]);
    box.low[i] = -end(-motion.of(i), motion.position[i] - axis.low);
    if (box.low[i] > box.high[i]) box.low[i] = box.high[i] = stopping(motion.of(i), axis.hard);
  }
  return box;
}

Box planned_part(Axes axes, const Motion& motion, const Box& box) noexcept {
  Box part = box;
  confine(axes, motion, box, part.high);
  confine(axes, motion, box, part.low);
  for (std::size_t i = 0; i < axes.size(); ++i) part.low[i] = std::min(part.low[i], part.high[i]);
  return part;
}

Finding confine(Axes axes, const Motion& motion, const Box& box, Joints& next) noexcept {
  Finding held_back;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    const double above = room_of(axis.high - motion.position[i]);
    const double below = room_of(motion.position[i] - axis.low);
    double a = next[i];
    if (axis.planned.acceleration < axis.utmost.acceleration || axis.planned.jerk < axis.utmost.jerk) {
      a = ceiling(motion.of(i), a, above, axis.planned, axis.overdue);
      a = -ceiling(-motion.of(i), -a, below, axis.planned, axis.overdue);
    }
    a = std::clamp(a, box.low[i], box.high[i]);
    const AxisState wanted = motion.of(i).after(next[i]);
    if (!held_back && a != next[i] &&
        !(a < next[i] ? fits(wanted, above, axis.planned) : fits(-wanted, below, axis.planned))) {
      held_back = {Cause::position, i};
    }
    next[i] = a;
  }
  return held_back;
}

}  // namespace linegate::guard
