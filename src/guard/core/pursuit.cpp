#include "guard/core/pursuit.hpp"

#include "guard/robot/dynamics.hpp"

namespace linegate::guard {
namespace {

constexpr Joints zeros{};

using JointRates = std::array<Rates, joints_max>;

/// What a moving target leaves of `limit` for closing in on it. Some is always left: the box has the last word.
double left_of(double limit, double used) noexcept { return std::max(limit - std::abs(used), 0.2 * limit); }

/// Keeps the least of `limit / |amount|`, dividing only for a new least.
void narrow(double& least, double limit, double amount) noexcept {
  if (std::abs(amount) * least > limit) least = limit / std::abs(amount);
}

constexpr double vast = 1e100;

/// The acceleration, parallel to `change`, that changes the velocity by that much soonest.
Joints change_velocity(std::size_t count, const JointRates& rates, const Joints& change) noexcept {
  double acceleration = vast;
  double jerk = vast;
  for (std::size_t i = 0; i < count; ++i) {
    narrow(acceleration, rates[i].acceleration, change[i]);
    narrow(jerk, rates[i].jerk, change[i]);
  }
  const double share = std::min(ramp_for(1, jerk), acceleration);
  Joints next;
  for (std::size_t i = 0; i < count; ++i) next[i] = change[i] * share;
  return next;
}

/// Takes `next` back along the line to `now`, until no joint's jerk is too great.
void ease(std::size_t count, const JointRates& rates, const Joints& now, Joints& next) noexcept {
  double share = 1;
  for (std::size_t i = 0; i < count; ++i) narrow(share, rates[i].jerk, next[i] - now[i]);
  if (share == 1) return;
  for (std::size_t i = 0; i < count; ++i) next[i] = now[i] + (next[i] - now[i]) * share;
}

Joints reach_velocity(std::size_t count, const JointRates& rates, const Joints& change, const Joints& now) noexcept {
  Joints next = change_velocity(count, rates, change);
  ease(count, rates, now, next);
  // A joint that is out of step with the others must not overshoot while it waits for them.
  for (std::size_t i = 0; i < count; ++i) {
    const double side = (change[i] != 0 ? change[i] : next[i]) < 0 ? -1 : 1;
    const double a = side * next[i];
    if (overspeeds({a, a}, side * change[i], rates[i].jerk)) {
      next[i] = side * std::max(ramp_for(side * change[i], rates[i].jerk), side * now[i] - rates[i].jerk);
    }
  }
  return next;
}

/// The motion relative to a target, and the limits that the target's own motion leaves for it.
struct Chase {
  std::size_t count;
  Joints gap, velocity, acceleration;
  JointRates planned, utmost;
};

/// Drives along the straight line to the target, and brakes whatever motion lies across that line.
Joints close_gap(Axes axes, const Chase& chase, const Joints& target_velocity, const TipSpeed& tip) noexcept {
  const std::size_t count = chase.count;
  double distance = 0;
  for (std::size_t i = 0; i < count; ++i) distance = std::max(distance, std::abs(chase.gap[i]));
  Joints line{};
  AxisState along{};
  double drive = 0;
  if (distance > 0) {
    Rates planned{vast, vast, vast};
    Rates utmost = planned;
    double length = 0;
    for (std::size_t i = 0; i < count; ++i) {
      line[i] = chase.gap[i] / distance;
      const double weight = line[i] / (axes[i].hard.acceleration * axes[i].hard.acceleration);
      length += weight * line[i];
      along.velocity += weight * chase.velocity[i];
      along.acceleration += weight * chase.acceleration[i];
      const double spare = axes[i].planned.velocity - (line[i] < 0 ? -target_velocity[i] : target_velocity[i]);
      narrow(planned.velocity, std::max(spare, 0.01 * axes[i].planned.velocity), line[i]);
      narrow(planned.acceleration, chase.planned[i].acceleration, line[i]);
      narrow(planned.jerk, chase.planned[i].jerk, line[i]);
      narrow(utmost.acceleration, chase.utmost[i].acceleration, line[i]);
      narrow(utmost.jerk, chase.utmost[i].jerk, line[i]);
    }
    along = {std::max(along.velocity / length, 0.0), along.acceleration / length};
    planned.velocity = std::min(planned.velocity, tip.headroom(line, count));
    drive = ceiling(along, std::min(along.acceleration + planned.jerk, utmost.acceleration), distance, planned, utmost);
  }

  Joints across;
  for (std::size_t i = 0; i < count; ++i) across[i] = line[i] * along.velocity - chase.velocity[i];
  Joints next = change_velocity(count, chase.planned, across);
  double share = 1;
  for (std::size_t i = 0; i < count; ++i) {
    next[i] += line[i] * drive;
    narrow(share, chase.utmost[i].acceleration, next[i]);
  }
  for (std::size_t i = 0; i < count; ++i) next[i] *= share;
  ease(count, chase.utmost, chase.acceleration, next);
  return next;
}

/// The multiple of `course`, up to one, whose turn leaves the joints enough to follow it with. `pace` is the present
/// one.
double pace_for(Axes axes, const Joints& course, const Joints& turn, double pace, double swing_steps) noexcept {
  double fastest = 0;
  double sharpest = 0;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    fastest = std::max(fastest, std::abs(course[i]));
    sharpest = std::max(sharpest, std::abs(turn[i]));
  }
  // A turn itself changes about three times as fast as the velocity that it turns.
  const double change = 3 * std::abs(pace) * sharpest / fastest;
  double most = 1;
  double most_squared = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Rates& rates = axes[i].planned;
    narrow(most_squared, 0.6 * axes[i].utmost.acceleration, turn[i]);
    narrow(most_squared, 0.6 * rates.jerk, turn[i] * change);
    // The speed that a joint has after the time that the others need to slow down.
    const double gain = course[i] * turn[i] > 0 ? std::abs(turn[i]) * swing_steps : 0;
    narrow(most, 2 * rates.velocity,
           std::abs(course[i]) + std::sqrt(course[i] * course[i] + 4 * gain * rates.velocity));
  }
  return std::min(most, std::sqrt(most_squared));
}

}  // namespace

void Trend::restart(const Joints& target, std::int64_t steps) noexcept {
  *this = {};
  steady_steps_ = smooth_steps_ = steps;
  target_ = target;
}

void Trend::add(std::size_t count, const Joints& target) noexcept {
  held_ = true;
  for (std::size_t i = 0; i < count; ++i) {
    const double first = target[i] - target_[i];
    const double second = first - differences_[0][i];
    differences_[2][i] = second - differences_[1][i];
    differences_[1][i] = second;
    differences_[0][i] = first;
    target_[i] = target[i];
    held_ &= first == 0;
  }
  ++steady_steps_;
  ++smooth_steps_;
}

void Trend::add_position(Axes axes, const Joints& target) noexcept {
  add(axes.size(), target);
  // A jump that has been smoothed looks like the start of a motion, so only motion that lasts earns trust.
  if (held_) steady_steps_ = smooth_steps_ = 0;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    if (std::abs(differences_[0][i]) > axis.hard.velocity + axis.noise ||
        std::abs(differences_[1][i]) > axis.hard.acceleration + axis.noise) {
      steady_steps_ = smooth_steps_ = 0;
    }
    if (std::abs(differences_[2][i]) > axis.hard.jerk + axis.noise) smooth_steps_ = 0;
  }
}

void Trend::add_velocity(Axes axes, const Joints& target) noexcept {
  add(axes.size(), target);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    if (std::abs(differences_[0][i]) > axis.hard.acceleration + axis.noise ||
        std::abs(differences_[1][i]) > axis.hard.jerk + axis.noise) {
      steady_steps_ = smooth_steps_ = 0;
    }
  }
}

double TipSpeed::headroom(const Joints& velocity, std::size_t count) const noexcept {
  if (limit == unbounded) return unbounded;
  Vec3 tip{};
  for (std::size_t i = 0; i < count; ++i) tip += jacobian[i].linear * velocity[i];
  return limit / std::max(norm(tip), 1 / vast);
}

Rates rates_along(Axes axes, Rates Axis::* which, const Joints& direction) noexcept {
  Rates along{vast, vast, vast};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Rates& own = axes[i].*which;
    narrow(along.velocity, own.velocity, direction[i]);
    narrow(along.acceleration, own.acceleration, direction[i]);
    narrow(along.jerk, own.jerk, direction[i]);
  }
  return along;
}

double approach_speed(double distance, const Rates& rates) noexcept {
  // Solves distance = speed * lag + speed^2 / (2 brake).
  const double brake = 0.6 * rates.acceleration;
  const double lag = 1.5 * rates.acceleration / rates.jerk + 3;
  return 2 * distance / (lag + std::sqrt(lag * lag + 2 * distance / brake));
}

Joints pursue_position(Axes axes, const Motion& motion, const Trend& trend, std::int64_t trust_steps,
                       const TipSpeed& tip) noexcept {
  const Joints& velocity = trend.steady(trust_steps) ? trend.difference(1) : zeros;
  const Joints& acceleration = trend.smooth(trust_steps) ? trend.difference(2) : zeros;
  const Joints& jerk = trend.smooth(trust_steps) ? trend.difference(3) : zeros;
  Chase chase;
  chase.count = axes.size();
  for (std::size_t i = 0; i < chase.count; ++i) {
    const Axis& axis = axes[i];
    chase.gap[i] = (trend.target()[i] - velocity[i]) - motion.position[i];
    chase.velocity[i] = motion.velocity[i] - (velocity[i] - acceleration[i]);
    chase.acceleration[i] = motion.acceleration[i] - (acceleration[i] - jerk[i]);
    // The target may yet need more of the limits than it does now.
    chase.planned[i] = {2 * axis.hard.velocity, left_of(axis.planned.acceleration, 1.5 * acceleration[i]),
                        left_of(axis.planned.jerk, 1.5 * jerk[i])};
    chase.utmost[i] = {chase.planned[i].velocity, left_of(axis.utmost.acceleration, acceleration[i]),
                       left_of(axis.utmost.jerk, jerk[i])};
  }

  Joints next = close_gap(axes, chase, velocity, tip);
  for (std::size_t i = 0; i < chase.count; ++i) {
    // Each joint treats its own target as a wall.
    const AxisState state{chase.velocity[i], chase.acceleration[i]};
    if (chase.gap[i] >= 0) next[i] = ceiling(state, next[i], chase.gap[i], chase.planned[i], chase.utmost[i]);
    if (chase.gap[i] <= 0) next[i] = -ceiling(-state, -next[i], -chase.gap[i], chase.planned[i], chase.utmost[i]);
    next[i] += acceleration[i];
  }
  return next;
}

Joints pursue_velocity(Axes axes, const Motion& motion, const Trend& trend, std::int64_t trust_steps) noexcept {
  const Joints& acceleration = trend.smooth(trust_steps) ? trend.difference(1) : zeros;
  const Joints& jerk = trend.smooth(trust_steps) ? trend.difference(2) : zeros;
  JointRates rates;
  Joints change;
  Joints now;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    change[i] = (trend.target()[i] - acceleration[i]) - motion.velocity[i];
    now[i] = motion.acceleration[i] - (acceleration[i] - jerk[i]);
    rates[i].acceleration = left_of(axes[i].utmost.acceleration, change[i] * acceleration[i] > 0 ? acceleration[i] : 0);
    rates[i].jerk = left_of(axes[i].planned.jerk, jerk[i]);
  }
  Joints next = reach_velocity(axes.size(), rates, change, now);
  for (std::size_t i = 0; i < axes.size(); ++i) next[i] += acceleration[i];
  return next;
}

Joints pursue_course(Axes axes, const Motion& motion, const Joints& course, const Joints& turn,
                     double swing_steps) noexcept {
  const std::size_t count = axes.size();
  Joints weight;
  for (std::size_t i = 0; i < count; ++i)
    weight[i] = course[i] / (axes[i].hard.acceleration * axes[i].hard.acceleration);
  const double per_length = 1 / dot(weight, course, count);
  // On course the velocity is `pace * course`, and the acceleration `gain * course + pace^2 * turn`.
  const double pace = dot(weight, motion.velocity, count) * per_length;
  const double drift = pace * pace * dot(weight, turn, count) * per_length;
  const AxisState along{pace + drift, dot(weight, motion.acceleration, count) * per_length - drift};

  JointRates rates;
  Rates spare{vast, vast, vast};
  Joints astray;
  Joints straying;
  for (std::size_t i = 0; i < count; ++i) {
    const double turning = pace * pace * turn[i];
    rates[i] = {0, left_of(axes[i].utmost.acceleration, turning),
                left_of(axes[i].planned.jerk, 3 * pace * along.acceleration * turn[i])};
    narrow(spare.acceleration, 0.8 * rates[i].acceleration, course[i]);
    narrow(spare.jerk, 0.7 * rates[i].jerk, course[i]);
    astray[i] = along.velocity * course[i] - turning - motion.velocity[i];
    straying[i] = motion.acceleration[i] - turning - along.acceleration * course[i];
  }
  const double wanted = pace_for(axes, course, turn, pace, swing_steps);
  const double gain = stopping({along.velocity - wanted, along.acceleration}, spare);

  Joints next = reach_velocity(count, rates, astray, straying);
  double share = 1;
  for (std::size_t i = 0; i < count; ++i) {
    next[i] += gain * course[i] + pace * (pace + 3 * along.acceleration) * turn[i];
    narrow(share, axes[i].utmost.acceleration, next[i]);
    rates[i].jerk = axes[i].planned.jerk;
  }
  for (std::size_t i = 0; i < count; ++i) next[i] *= share;
  ease(count, rates, motion.acceleration, next);
  return next;
}

Joints pursue_rest(Axes axes, Rates Axis::* which, const Motion& motion) noexcept {
  JointRates rates;
  Joints change;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    rates[i] = {0, (axes[i].*which).acceleration, axes[i].planned.jerk};
    change[i] = -motion.velocity[i];
  }
  return reach_velocity(axes.size(), rates, change, motion.acceleration);
}

}  // namespace linegate::guard
