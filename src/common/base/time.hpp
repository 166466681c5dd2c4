#pragma once

#include <chrono>

namespace linegate {

using namespace std::chrono_literals;

using Duration = std::chrono::nanoseconds;
/// Monotonic time, for deadlines and rates.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;
/// Calendar time, for what people read. It can step.
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;

constexpr double seconds_of(Duration duration) noexcept { return std::chrono::duration<double>(duration).count(); }

}  // namespace linegate
