#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "gate/telemetry/passage.hpp"

namespace linegate::telemetry {

/// A number that one thread changes and any thread reads. Adding costs what it does for a plain number.
template <class Number>
class Cell {
 public:
  void operator+=(Number more) noexcept { value_.store(*this + more, std::memory_order_relaxed); }
  operator Number() const noexcept { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<Number> value_{};
};
using Count = Cell<std::uint64_t>;

template <const auto& upper_bounds>
struct Histogram {
  static constexpr std::span<const double> bounds = upper_bounds;

  std::array<Count, upper_bounds.size() + 1> counts;  // Of each bucket alone. The last has no bound.
  Cell<double> sum;

  void add(double value) noexcept {
    counts[std::ranges::find_if(bounds, [=](double bound) { return value <= bound; }) - bounds.begin()] += 1;
    sum += value;
  }
  void operator+=(const Histogram& other) noexcept {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
    sum += other.sum;
  }
};

// The first four are those that OpenTelemetry's GenAI conventions advise.
// clang-format off
inline constexpr std::array duration_bounds{0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92};
inline constexpr std::array first_token_bounds{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0};
inline constexpr std::array per_token_bounds{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5};
inline constexpr std::array token_bounds{1., 4., 16., 64., 256., 1024., 4096., 16384., 65536., 262144., 1048576., 4194304., 16777216., 67108864.};
inline constexpr std::array wait_bounds{0.00001, 0.0001, 0.001, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0};
// clang-format on

/// The sum of some requests.
struct Tally {
  Count requests;
  Count retries;
  Count input_tokens;
  Count cached_tokens;
  Count output_tokens;
  Cell<double> cost;
  Cell<double> saved;
  Cell<double> joules;
  Cell<double> waste_seconds;
  Histogram<duration_bounds> duration;
  Histogram<wait_bounds> wait;
  Histogram<token_bounds> input_usage;
  Histogram<token_bounds> output_usage;
  Histogram<first_token_bounds> first_token;
  Histogram<per_token_bounds> per_token;

  void add(const Passage& passage, bool succeeded) noexcept;
  void operator+=(const Tally& other) noexcept;
};

/// Times from a microsecond to over an hour, in eight buckets to each doubling.
struct Latencies {
  static constexpr std::size_t buckets = 248;

  [[nodiscard]] static std::size_t bucket_of(Duration time) noexcept;
  /// The time that `share` of the counted ones do not exceed, in seconds. Nothing if none was counted.
  [[nodiscard]] static std::optional<double> quantile(std::span<const double, buckets> counts, double share) noexcept;
};

}  // namespace linegate::telemetry
