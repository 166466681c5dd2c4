#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <thread>
#include <vector>

#include "common/base/time.hpp"

namespace linegate {

/// Prints a JSON line. Each time includes one reading of the clock.
template <class Step>
void time_steps(std::string_view name, std::size_t steps, bool sleeps, const Step& step) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> us(steps);
  const auto begun = Clock::now();
  for (std::size_t k = 0; k < us.size(); ++k) {
    if (sleeps) std::this_thread::sleep_until(begun + (k + 1) * 1ms);
    const auto before = Clock::now();
    const volatile double kept [[maybe_unused]] = step(k);
    us[k] = seconds_of(Clock::now() - before) * 1e6;
  }
  std::ranges::sort(us);
  fmt::print("{{\"name\": \"{}{}\", \"mean\": {}, \"p99\": {}}}\n", name, sleeps ? ", 1 kHz loop" : "",
             std::reduce(us.begin(), us.end()) / us.size(), us[us.size() * 99 / 100]);
}

}  // namespace linegate
