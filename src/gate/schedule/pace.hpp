#pragma once

#include <algorithm>
#include <atomic>

#include "common/base/time.hpp"

namespace linegate::schedule {

/// Spreads out what several streams send under one cap. Any thread may call.
class Pace {
 public:
  /// This much of the cap may go at once after a pause.
  static constexpr Duration burst = 250ms;

  /// Books `amount`, and returns when it may go.
  [[nodiscard]] Instant book(double amount, double a_second, Instant now) noexcept {
    const auto cost = std::chrono::duration_cast<Duration>(std::chrono::duration<double>{amount / a_second});
    Instant booked = booked_until_.load(std::memory_order_relaxed);
    Instant until;
    do {
      until = std::max(booked, now - burst) + cost;
    } while (!booked_until_.compare_exchange_weak(booked, until, std::memory_order_relaxed));
    return until;
  }

 private:
  std::atomic<Instant> booked_until_;
};

}  // namespace linegate::schedule
