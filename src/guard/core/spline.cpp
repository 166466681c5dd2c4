#include "guard/core/spline.hpp"

namespace linegate::guard {
namespace {

struct Point {
  double offset, slope, bend;  // The offset is from the constant term.
};

template <class Piece>
Point point_on(const Piece& piece, double t) noexcept {
  const auto& c = piece.terms;
  if (t > 0 && piece.rests) return {};
  const double c3 = t > 0 ? piece.cubic_beyond : c[3];
  const double c4 = t > 0 ? 0 : c[4];
  const double c5 = t > 0 ? 0 : c[5];
  return {t * (c[1] + t * (c[2] + t * (c3 + t * (c4 + t * c5)))),
          c[1] + t * (2 * c[2] + t * (3 * c3 + t * (4 * c4 + t * 5 * c5))),
          2 * c[2] + t * (6 * c3 + t * (12 * c4 + t * 20 * c5))};
}

}  // namespace

void Spline::restart(const Timing& timing, const Joints& value, Instant time, Instant now) noexcept {
  samples_.fill(value);
  times_ = {time, time - timing.command_period, time - 2 * timing.command_period};
  for (std::size_t i = 0; i < joints_max; ++i) pieces_[i] = {{value[i]}, 0, value[i], value[i], true};
  end_ = now;
}

void Spline::add(const Joints& value, Instant time) noexcept {
  std::shift_right(samples_.begin(), samples_.end(), 1);
  std::shift_right(times_.begin(), times_.end(), 1);
  samples_[0] = value;
  times_[0] = time;
}

bool Spline::flows(std::size_t width) const noexcept {
  const auto repeats = [&](const Joints& a, const Joints& b) { return std::equal(&a[0], &a[0] + width, &b[0]); };
  return std::adjacent_find(samples_.begin(), samples_.end() - 1, repeats) == samples_.end() - 1;
}

void Spline::fit(const Timing& timing, std::size_t width, Instant now, bool bridging) noexcept {
  const Instant due = times_[1] + lag(timing);
  const bool late = bridging && due - now < timing.command_period * 2 / 3;
  const Instant end = late ? now + timing.command_period : std::max(due, now + timing.command_period / 4);
  const double period = seconds_of(timing.command_period);
  const double newer = seconds_of(times_[0] - times_[1]);
  const double older = seconds_of(times_[1] - times_[2]);
  const double t = seconds_of(now - end);
  for (std::size_t i = 0; i < width; ++i) {
    Piece& piece = pieces_[i];
    const Point from = point_on(piece, seconds_of(now - end_));
    const double from_base = piece.terms[0];

    // The end of the piece comes from the parabola through the last three samples.
    const double newer_slope = (samples_[0][i] - samples_[1][i]) / newer;
    const double older_slope = (samples_[1][i] - samples_[2][i]) / older;
    const double half_bend = (newer_slope - older_slope) / (newer + older);
    auto& c = piece.terms;
    piece.cubic_beyond = (half_bend - c[2]) / (3 * older);
    c[0] = samples_[1][i] + half_bend * period * period / 3;
    c[1] = older_slope + half_bend * older;
    c[2] = half_bend;
    if (late) {
      const double further = seconds_of(end - due);
      c[0] += further * (c[1] + further * c[2]);
      c[1] += 2 * further * c[2];
    }
    piece.rests = newer_slope == 0 && older_slope == 0;

    // The higher terms join it to the curve as it is now.
    const double offset = (from_base - c[0]) + from.offset - t * (c[1] + t * c[2]);
    const double slope = (from.slope - c[1] - 2 * t * c[2]) * t;
    const double bend = (from.bend - 2 * c[2]) * t * t;
    const double per_t3 = 1 / (t * t * t);
    c[3] = (10 * offset - 4 * slope + bend / 2) * per_t3;
    c[4] = (-15 * offset + 7 * slope - bend) * per_t3 / t;
    c[5] = (6 * offset - 3 * slope + bend / 2) * per_t3 / (t * t);

    piece.low = piece.high = samples_[0][i];
    for (const Joints& sample : samples_) {
      piece.low = std::min(piece.low, sample[i]);
      piece.high = std::max(piece.high, sample[i]);
    }
  }
  end_ = end;
}

void Spline::evaluate(const Timing& timing, std::size_t width, Instant now, bool bridging,
                      Joints& value) const noexcept {
  const double t = seconds_of(now - end_);
  const Duration longest = std::max({now - times_[0], times_[0] - times_[1], times_[1] - times_[2]});
  const double leeway = bridging && longest > timing.command_period * 5 / 4 ? 0.5 : 0;
  for (std::size_t i = 0; i < width; ++i) {
    const Piece& piece = pieces_[i];
    const double curve = piece.terms[0] + point_on(piece, t).offset;
    const double reach =
        leeway * (std::abs(samples_[0][i] - samples_[1][i]) + std::abs(samples_[1][i] - samples_[2][i]));
    value[i] = std::clamp(curve, piece.low - reach, piece.high + reach);
  }
}

}  // namespace linegate::guard
