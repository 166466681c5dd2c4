#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace linegate::telemetry {

/// A request's place in a trace, as in W3C Trace Context.
struct Trace {
  static constexpr std::uint8_t sampled = 1;
  static constexpr std::uint8_t random_id = 2;

  std::uint64_t high = 0;  // The trace's id. Both halves are 0 if there is no trace.
  std::uint64_t low = 0;
  std::uint64_t parent = 0;  // The caller's span, or 0 if the trace begins here.
  std::uint8_t flags = 0;
  bool exported = false;  // The gate adds spans of its own.

  explicit operator bool() const noexcept { return (high | low) != 0; }
};

/// Nothing if the value is not valid.
[[nodiscard]] std::optional<Trace> read_traceparent(std::string_view value) noexcept;

using Traceparent = std::array<char, 55>;
/// For a call made by the span `caller`.
[[nodiscard]] Traceparent write_traceparent(const Trace& trace, std::uint64_t caller) noexcept;

}  // namespace linegate::telemetry
