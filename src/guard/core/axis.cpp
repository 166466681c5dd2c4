#include "guard/core/axis.hpp"

namespace linegate::guard {
namespace {

constexpr int search_steps_max = 16;

}  // namespace

double braking_distance(AxisState state, const Rates& rates) noexcept {
  // In units of the jerk. Braking harder than `rates` allow is not counted on.
  const double per_jerk = 1 / rates.jerk;
  const double brake = rates.acceleration * per_jerk;
  const double a = std::max(state.acceleration * per_jerk, -brake);
  const double v = state.velocity * per_jerk;

  if (v + ramp_gain(a, 1) < 0) {
    if (v <= 0) return 0;
    // It turns round before its braking has eased off.
    const double middle = -a - 0.5;
    const double steps = whole(std::max(middle - std::sqrt(std::max(middle * middle - 2 * v, 0.0)), 0.0));
    return travel(v, a, 1, steps) * rates.jerk;
  }

  const auto [building, held, easing, jerk, built, left] = braking_from(v, a, brake);
  const double distance = travel(v, a, jerk, building) + travel(built, -brake, 0, held) +
                          easing * (left / 2 - (easing + 1) * (easing + 2) * (1.0 / 12));
  return std::max(distance, 0.0) * rates.jerk;
}

double search_ceiling(AxisState state, double wanted, double room, const Rates& rates, const Rates& utmost) noexcept {
  double low = stopping(state, utmost);
  if (wanted <= low) return wanted;
  double high = std::clamp(ramp_for(rates.velocity - state.velocity, rates.jerk), low, wanted);
  if (surely_fits(state.after(high), room, rates)) return high;

  const auto excess = [&](double next) {
    return state.velocity + next + braking_distance(state.after(next), rates) - room;
  };
  double high_excess = excess(high);
  if (high_excess <= 0) return high;

  // An axis that is already braking for the bound has its answer here, at a corner of `excess`.
  const double usual = std::clamp(stopping(state, rates), low, high);
  double low_excess = excess(usual);
  if (low_excess <= 0) {
    low = usual;
  } else {
    high = usual;
    high_excess = low_excess;
    low_excess = excess(low);
    if (low_excess >= 0) return low;
  }

  // False position, in its Illinois form. `excess` rises and is linear in pieces, and `low` always fits.
  const double close = 1e-9 * (high - low + std::min(room, high_excess - low_excess));
  double low_weight = 1;
  double high_weight = 1;
  for (int i = 0; i < search_steps_max && low_excess < -close; ++i) {
    const double below = (-low_excess - close / 2) * low_weight;
    const double middle = low + (high - low) * below / (below + (high_excess + close / 2) * high_weight);
    const double found = excess(middle);
    if (found <= 0) {
      low = middle;
      low_excess = found;
      high_weight /= low_weight == 1 && i > 0 ? 2 : 1;
      low_weight = 1;
    } else {
      high = middle;
      high_excess = found;
      low_weight /= high_weight == 1 && i > 0 ? 2 : 1;
      high_weight = 1;
    }
  }
  return low;
}

}  // namespace linegate::guard
