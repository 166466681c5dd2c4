#include "guard/core/planned_stop.hpp"

namespace linegate::guard {
namespace {

using Point = JointStop::Point;

double whole_above(double x) noexcept { return std::max(whole(x + (1 - 1e-9)), 1.0); }

/// The steps in which the braking of all joints builds up, is held, and eases off.
struct Phases {
  double building, held, easing;
  double per_braking;  // The reciprocal of how many steps of full braking they are worth.

  /// The acceleration to hold in order to come to rest.
  [[nodiscard]] double braking_of(const Point& from) const noexcept {
    return -(from.velocity + from.acceleration * (building - 1) / 2) * per_braking;
  }
};

Phases phases_of(Axes axes, const PlannedStop& stop) noexcept {
  Joints per_acceleration;
  Joints per_jerk;
  double longest = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    per_acceleration[i] = 1 / axes[i].planned.acceleration;
    per_jerk[i] = 1 / axes[i].planned.jerk;
    const double swing = axes[i].planned.acceleration + std::abs(stop.joints[i].start.acceleration);
    longest = std::max(longest, whole_above(swing * per_jerk[i]));
  }
  // Each round lengthens the building to what the braking of the last one needed. `longest` is enough for any.
  Phases phases{.building = 1};
  for (int round = 0;; ++round) {
    double at_full_braking = 0;
    double area = 0;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Point& from = stop.joints[i].start;
      const double speed = std::abs(from.velocity + from.acceleration * (phases.building - 1) / 2);
      at_full_braking = std::max(at_full_braking, speed * per_acceleration[i]);
      area = std::max(area, speed * per_jerk[i]);
    }
    const double unheld = (std::sqrt(phases.building * phases.building + 8 * area) - phases.building) / 2;
    phases.easing = whole_above(area < unheld * at_full_braking ? area / at_full_braking : unheld);
    const double ramps = (phases.building + phases.easing) / 2;
    phases.held = at_full_braking > ramps ? whole_above(at_full_braking - ramps) : 0;
    phases.per_braking = 1 / (ramps + phases.held);
    double needed = 0;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Point& from = stop.joints[i].start;
      needed = std::max(needed, std::abs(phases.braking_of(from) - from.acceleration) * per_jerk[i]);
    }
    if (needed <= phases.building || phases.building >= longest) return phases;
    phases.building = round < 4 ? std::min(whole_above(needed * (round == 0 ? 0.75 : 1.02)), longest) : longest;
  }
}

/// Whether a stop in step with the others keeps the joint's velocity and position limits.
bool keeps_limits(const Axis& axis, const JointStop& stop) noexcept {
  const auto& [position, velocity, acceleration] = stop.start;
  const JointStop::Run& building = stop.runs[0];
  if (acceleration * stop.runs[1].before < 0 &&
      std::abs(velocity + ramp_gain(acceleration, std::abs(building.jerk))) > axis.hard.velocity + axis.noise) {
    return false;
  }
  // The first run is a cubic, which lies between its Bezier points. After it the joint does not turn round.
  const Point built = stop.after(building.steps);
  const auto tangent = [&](const Point& at) {
    return (at.velocity + at.acceleration / 2 + building.jerk / 3) * building.steps / 3;
  };
  const auto [least, most] = std::minmax({position + tangent(stop.start), built.position - tangent(built),
                                          built.position, stop.after(stop.steps()).position});
  return least >= std::min(axis.low, position) - axis.noise && most <= std::max(axis.high, position) + axis.noise;
}

/// The stop that `stopping` takes step by step.
JointStop quickest_stop(const Point& from, const Rates& rates) noexcept {
  const double jerk = from.velocity + ramp_gain(from.acceleration, rates.jerk) < 0 ? -rates.jerk : rates.jerk;
  const Braking braking = braking_from(from.velocity / jerk, from.acceleration / jerk, rates.acceleration / rates.jerk);
  return {from,
          {{{braking.building, from.acceleration, braking.building_jerk * jerk},
            {braking.held, std::copysign(rates.acceleration, -jerk), 0},
            {braking.easing + 1, -(ramp_for(braking.left, 1) + 1) * jerk, jerk}}}};
}

/// The gentlest of four stops that fits. The first lasts about as long as that of the others.
JointStop stop_alone(const Axis& axis, const Point& from, const Phases& phases) noexcept {
  const AxisState state{from.velocity, from.acceleration};
  const double speed = std::abs(state.velocity + ramp_gain(state.acceleration, axis.planned.jerk));
  Rates gentle = axis.planned;
  gentle.acceleration = std::clamp(speed * phases.per_braking, 1e-3 * gentle.acceleration, gentle.acceleration);
  for (const Rates& rates : {gentle, axis.planned, axis.overdue}) {
    if (can_stop(axis, from.position, state, rates)) return quickest_stop(from, rates);
  }
  return quickest_stop(from, axis.utmost);
}

}  // namespace

Point JointStop::after(double steps) const noexcept {
  Point at = start;
  for (const Run& run : runs) {
    const double taken = std::min(steps, run.steps);
    at.position += travel(at.velocity, run.before, run.jerk, taken);
    at.velocity += taken * (run.before + run.jerk * (taken + 1) / 2);
    at.acceleration = taken > 0 ? run.before + run.jerk * taken : at.acceleration;
    steps -= taken;
  }
  return steps > 0 ? Point{at.position, 0, 0} : at;
}

void plan_stop(Axes axes, const Motion& motion, const Joints& next, PlannedStop& stop) noexcept {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const double velocity = motion.velocity[i] + next[i];
    stop.joints[i].start = {motion.position[i] + velocity, velocity, next[i]};
  }
  const Phases phases = phases_of(axes, stop);
  stop.building_steps = phases.building;
  const double per_building = 1 / phases.building;
  const double per_easing = 1 / phases.easing;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    JointStop& joint = stop.joints[i];
    const double braking = phases.braking_of(joint.start);
    joint.runs = {{{phases.building, next[i], (braking - next[i]) * per_building},
                   {phases.held, braking, 0},
                   {phases.easing, braking, -braking * per_easing}}};
    if (!keeps_limits(axes[i], joint)) joint = stop_alone(axes[i], joint.start, phases);
  }
}

}  // namespace linegate::guard
