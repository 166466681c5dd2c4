#include "gate/schedule/window.hpp"

#include <algorithm>
#include <utility>

namespace linegate::schedule {
namespace {

constexpr std::uint32_t size_max = 1 << 16;
// A queue in one report may be only requests between arrival and the engine's next step.
constexpr std::uint32_t reports_of_standing_queue = 2;
constexpr Duration rest_min = 1s;
constexpr Duration rest_max = 30s;

}  // namespace

bool Window::is_pressed(Traffic traffic) const noexcept {
  if (queued_reports_ > 0) return traffic.peak > 0;
  return ceiling_ > 0 ? traffic.peak >= size_ : traffic.peak * 4 >= size_ * 3;
}

void Window::observe(const Report& report, Traffic traffic, Instant now) noexcept {
  const std::uint32_t running_before = std::exchange(running_before_, report.running);
  if (report.waiting > 0) {
    step_ = 0;
    if (++queued_reports_ >= reports_of_standing_queue) size_ = std::max({report.running, running_before, 1U});
    return;
  }
  if (std::exchange(queued_reports_, 0) >= reports_of_standing_queue) {
    // Each try at widening puts a request ahead of the fair order, so a ceiling that holds is tried less and less
    // often. One that moves came of slow prefill or a full cache, and is tried again at once.
    rest_ = std::exchange(ceiling_, size_) == size_ ? std::clamp(rest_ * 4, rest_min, rest_max) : Duration{};
    rest_until_ = now + rest_;
  }
  if (now >= rest_until_ && is_pressed(traffic)) widen(report, traffic);
}

void Window::widen(const Report& report, Traffic traffic) noexcept {
  // Requests that the engine does not count yet may still turn out to be a queue.
  const bool accounted_for = report.running * 4 >= traffic.peak * 3 || traffic.finished >= traffic.peak;
  step_ = std::max(1U, !accounted_for ? 1U : ceiling_ > 0 ? std::min(step_ * 2, size_ / 2) : size_ / 2);
  size_ = std::min(size_ + step_, size_max);
}

}  // namespace linegate::schedule
