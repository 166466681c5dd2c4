#include "guard/core/feed.hpp"

namespace linegate::guard {
namespace {

// Beyond any limit, yet far from overflow when squared.
constexpr double value_max = 1e9;
constexpr Duration blend_time = 200ms;
constexpr std::size_t blend_rows_max = 32;

bool is_slow(const Cadence& timing) noexcept { return timing.command_period > timing.period && !timing.stepwise; }

/// A chunk's rows are known ahead, so the spline takes them early by its own lag.
Duration lead_of(const Cadence& timing) noexcept { return is_slow(timing) ? Spline::lag(timing) : timing.period / 2; }

/// How long a goal stays in force with no other after it.
Duration patience_of(const Cadence& timing, const Group& group) noexcept {
  return group.takes_places() ? std::max<Duration>(4 * timing.command_period, 100ms)
                              : std::max<Duration>(2 * timing.command_period, 20ms);
}

Finding read_row(const Group& group, const double* source, const Joints& before, Joints& row) noexcept {
  const std::size_t width = group.inputs();
  for (std::size_t i = 0; i < width; ++i) row[i] = std::clamp(source[i], -value_max, value_max);
  return group.admit(row, before);
}

}  // namespace

Finding Feed::accept(const Cadence& timing, const Group& group, const Rows& rows, Instant now) noexcept {
  const bool single = rows.count == 1;
  if (!live_) {
    group.present_goal(latest_);
    head_ = tail_ = 0;
    transit_ = single && now - rows.stamp > timing.period ? now - rows.stamp : Duration{};
    const Instant first = single ? rows.stamp + transit_ : std::min(rows.stamp - lead_of(timing), now);
    if (is_slow(timing)) spline_.restart(timing, latest_, first - timing.command_period, now);
    live_ = true;
  }
  if (!single) return accept_chunk(timing, group, rows, now);
  // A step waits for as long as the arms' curves lag, so that a gripper closes where the policy meant it to.
  if (timing.stepwise && timing.command_period > timing.period) {
    return accept_chunk(timing, group, {rows.first, 1, rows.stride, now + Spline::lag(timing)}, now);
  }

  Joints row = latest_;
  if (const Finding refusal = read_row(group, rows.first, latest_, row)) return refusal;
  latest_ = row;
  head_ = tail_ = 0;
  expiry_ = now + patience_of(timing, group);
  if (is_slow(timing)) accept_single(timing, group, rows.stamp, now);
  return {};
}

void Feed::accept_single(const Cadence& timing, const Group& group, Instant stamp, Instant now) noexcept {
  // Stamps give the spacing of the samples, and arrivals their delay, which is followed only slowly.
  const Duration surprise = now - stamp - transit_;
  if (std::chrono::abs(surprise) > timing.command_period / 2 + timing.period) {
    transit_ += surprise;
  } else if (std::chrono::abs(surprise) > timing.period) {
    transit_ += surprise / 16;
  }
  if (stamp + transit_ - spline_.last_time() >= timing.command_period / 2) {
    spline_.add(latest_, stamp + transit_);
    unfitted_ = true;
  }
  // A stream that is under way is far more likely to have missed a sample than to have stopped dead.
  const bool bridging = timing.bridges_gaps && group.takes_places() && spline_.flows(group.inputs());
  grace_ = bridging ? timing.command_period * 5 / 4 : timing.command_period / 2;
}

bool Feed::planned_at(Instant time, std::size_t width, Joints& value) const noexcept {
  const auto begin = queue_.begin() + static_cast<std::ptrdiff_t>(head_ > 0 ? head_ - 1 : 0);
  const auto end = queue_.begin() + static_cast<std::ptrdiff_t>(tail_);
  const auto after = std::partition_point(begin, end, [&](const Row& row) { return row.time < time; });
  if (after == end) return false;
  value = after->value;
  if (after == begin) return true;
  const Row& before = after[-1];
  const double back = seconds_of(after->time - time) / seconds_of(after->time - before.time);
  for (std::size_t i = 0; i < width; ++i) value[i] += (before.value[i] - value[i]) * back;
  return true;
}

Finding Feed::accept_chunk(const Cadence& timing, const Group& group, const Rows& rows, Instant now) noexcept {
  const std::size_t width = group.inputs();
  const Duration spacing = timing.command_period;
  const auto time_of = [&](std::size_t row) { return rows.stamp + spacing * static_cast<std::int64_t>(row); };

  // Rows for times that are already under way are passed over, but never the last.
  const Instant taken = is_slow(timing) ? spline_.last_time() + lead_of(timing) : now - spacing;
  std::size_t first = 0;
  while (first + 1 < rows.count && time_of(first) - taken < spacing / 2) ++first;

  // The new chunk fades in over the old one, for as long as the old one lasts.
  std::array<Joints, blend_rows_max> old;
  const auto wanted = static_cast<std::size_t>(std::clamp<std::int64_t>(blend_time / spacing, 3, blend_rows_max));
  std::size_t blended = 0;
  while (!timing.stepwise && blended < wanted && first + blended + 1 < rows.count &&
         planned_at(time_of(first + blended), width, old[blended])) {
    ++blended;
  }

  std::size_t kept = 0;
  for (std::size_t i = head_; i < tail_ && kept < chunk_rows_max && time_of(first) - queue_[i].time >= spacing / 2;
       ++i) {
    queue_[kept++] = queue_[i];
  }
  head_ = 0;
  tail_ = kept;
  for (std::size_t row = first; row < rows.count; ++row, ++tail_) {
    Row& next = queue_[tail_];
    next.time = time_of(row);
    const Joints& before = tail_ > 0 ? queue_[tail_ - 1].value : latest_;
    if (const Finding refusal = read_row(group, rows.first + row * rows.stride, before, next.value)) return refusal;
    if (const std::size_t k = row - first; k < blended) {
      const double x = static_cast<double>(k + 1) / static_cast<double>(blended + 1);
      const double fading = 1 - x * x * (3 - 2 * x);
      for (std::size_t i = 0; i < width; ++i) next.value[i] += (old[k][i] - next.value[i]) * fading;
    }
  }
  expiry_ = time_of(rows.count - 1) + (group.takes_places() ? patience_of(timing, group) : spacing);
  grace_ = {};
  return {};
}

const Joints* Feed::goal(const Cadence& timing, std::size_t width, Instant now) noexcept {
  live_ = live_ && now <= expiry_;
  if (!live_) return nullptr;
  const Duration lead = lead_of(timing);
  for (; head_ < tail_ && queue_[head_].time - lead <= now; ++head_) {
    latest_ = queue_[head_].value;
    if (is_slow(timing) && queue_[head_].time - lead - spline_.last_time() >= timing.command_period / 2) {
      spline_.add(latest_, queue_[head_].time - lead);
      unfitted_ = true;
    }
  }
  if (!is_slow(timing)) return &latest_;

  // With no sample in sight the last one is repeated, which brings the curve to rest on it.
  const bool row_is_near =
      head_ < tail_ && queue_[head_].time - lead - spline_.last_time() < timing.command_period * 3 / 2;
  while (!row_is_near && now >= spline_.last_time() + timing.command_period + grace_) {
    spline_.add(latest_, std::max(spline_.last_time() + timing.command_period, now - timing.command_period));
    grace_ = {};
    unfitted_ = true;
  }
  const bool bridging = grace_ > timing.command_period;
  if (unfitted_) spline_.fit(timing, width, now, bridging);
  unfitted_ = false;
  spline_.evaluate(timing, width, now, bridging, interpolated_);
  return &interpolated_;
}

}  // namespace linegate::guard
