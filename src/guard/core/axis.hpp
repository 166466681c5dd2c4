#pragma once

// One axis in discrete time. The unit of time is one period, and a step chooses the next acceleration:
//
//   |a' - a| <= jerk      v' = v + a'      q' = q + v'
//
// These are the backward differences of the output, and the formulas below are exact for them. So an axis that can
// stop in time in one step still can in the next, and nothing that could stop in time is turned down.

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace linegate::guard {

/// Bounds on the first three differences of position.
struct Rates {
  double velocity, acceleration, jerk;
};

struct AxisState {
  double velocity, acceleration;

  /// The same motion seen from the other side, to which every one-sided function below then applies.
  [[nodiscard]] AxisState operator-() const noexcept { return {-velocity, -acceleration}; }
  [[nodiscard]] AxisState after(double next) const noexcept { return {velocity + next, next}; }
};

/// Rounds down a number that is not negative, without the call that `floor` costs before SSE4.
inline double whole(double x) noexcept { return static_cast<double>(static_cast<std::int64_t>(std::min(x, 0x1p62))); }

/// The velocity still gained while `acceleration` returns to zero at full jerk.
inline double ramp_gain(double acceleration, double jerk) noexcept {
  const double size = std::abs(acceleration);
  const double steps = whole(size / jerk);
  return std::copysign(steps * (size - jerk * (steps + 1) / 2), acceleration);
}

/// The next acceleration that, with its return to zero, changes the velocity by exactly `change`.
inline double ramp_for(double change, double jerk) noexcept {
  const double size = std::abs(change);
  if (size <= jerk) return change;
  const double steps = whole(std::sqrt(0.25 + 2 * size / jerk) - 0.5);
  return std::copysign(size / (steps + 1) + jerk * steps / 2, change);
}

/// Whether the velocity will pass `limit` whatever is done from now on.
inline bool overspeeds(AxisState state, double limit, double jerk) noexcept {
  const double spare = limit - state.velocity;
  if (state.acceleration <= 0) return spare < 0;
  return state.acceleration * state.acceleration > 2 * jerk * spare && ramp_gain(state.acceleration, jerk) > spare;
}

/// The next acceleration of the quickest stop.
inline double stopping(AxisState state, const Rates& rates) noexcept {
  const double wanted = std::clamp(ramp_for(-state.velocity, rates.jerk), -rates.acceleration, rates.acceleration);
  return std::clamp(wanted, state.acceleration - rates.jerk, state.acceleration + rates.jerk);
}

/// The distance covered in `steps` while the acceleration changes by `jerk` in each.
inline double travel(double v, double a, double jerk, double steps) noexcept {
  return steps * (v + (steps + 1) * (a / 2 + jerk * (steps + 2) * (1.0 / 6)));
}

/// The quickest stop, in units of the jerk: the braking builds up, is held, and eases off so that velocity and
/// acceleration reach zero together.
struct Braking {
  double building, held, easing;  // Steps. The easing takes one more, to finish.
  double building_jerk;           // -1, or 1 for an axis that already brakes harder than it may go on to.
  double built, left;             // The velocity after the building, and before the easing.
};

/// For an axis that will not turn round before its acceleration has eased off.
inline Braking braking_from(double v, double a, double brake) noexcept {
  const double fraction = std::abs(a) - whole(std::abs(a));
  const double peak = std::sqrt(std::max(v + (a * (a - 1) - fraction * (1 - fraction)) / 2, 0.0));
  const double jerk = a < -brake ? 1 : -1;
  const double building = whole(a < -brake ? -a - brake : std::max(a + std::min(brake, peak), 0.0));
  const double built = v + building * (a + jerk * (building + 1) / 2);
  const double held = whole(std::max((built - ramp_gain(brake, 1)) / brake, 0.0));
  const double left = std::max(built - held * brake, 0.0);
  return {building, held, whole(std::sqrt(0.25 + 2 * left) - 0.5), jerk, built, left};
}

/// The furthest that the axis gets ahead during the quickest stop.
[[nodiscard]] double braking_distance(AxisState state, const Rates& rates) noexcept;

/// True only if a step into `next` and a stop from there fit into `room`. It is cheap, and false near the edge.
inline bool surely_fits(AxisState next, double room, const Rates& rates) noexcept {
  // The top speed, kept for the whole swing of the acceleration, and then a plain stop; all times 8 jerk^2 brake.
  const double push = std::max(next.acceleration, 0.0);
  const double top = 2 * rates.jerk * std::max(next.velocity, 0.0) + push * push;
  return top * (4 * rates.acceleration * (push + rates.acceleration + 2 * rates.jerk) + top) <=
         8 * rates.jerk * rates.jerk * rates.acceleration * room;
}

inline bool fits(AxisState next, double room, const Rates& rates) noexcept {
  return surely_fits(next, room, rates) || next.velocity + braking_distance(next, rates) <= room;
}

/// The part of `ceiling` for when a bound is near.
[[nodiscard]] double search_ceiling(AxisState state, double wanted, double room, const Rates& rates,
                                    const Rates& utmost) noexcept;

/// The greatest next acceleration, up to `wanted`, after which the axis can keep to the velocity of `rates` and stop
/// by them within `room`, which is not negative. If it is too late for that, the quickest stop by `utmost`.
inline double ceiling(AxisState state, double wanted, double room, const Rates& rates, const Rates& utmost) noexcept {
  const AxisState next = state.after(wanted);
  if (!overspeeds(next, rates.velocity, rates.jerk) && surely_fits(next, room, rates)) return wanted;
  return search_ceiling(state, wanted, room, rates, utmost);
}

}  // namespace linegate::guard
