#include "gate/telemetry/trace.hpp"

#include <fmt/format.h>

#include <charconv>

namespace linegate::telemetry {

std::optional<Trace> read_traceparent(std::string_view value) noexcept {
  constexpr std::string_view shape = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  if (value.size() < shape.size() || value.starts_with("ff")) return {};
  // A later version may add fields.
  if (value.size() > shape.size() && (value.starts_with("00") || value[shape.size()] != '-')) return {};
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const char c = value[i];
    if (shape[i] == '-' ? c != '-' : !((c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'))) return {};
  }
  const auto number = [&](std::size_t at, std::size_t digits) {
    std::uint64_t read = 0;
    std::from_chars(value.data() + at, value.data() + at + digits, read, 16);
    return read;
  };
  const Trace trace{number(3, 16), number(19, 16), number(36, 16),
                    static_cast<std::uint8_t>(number(53, 2) & (Trace::sampled | Trace::random_id))};
  return trace && trace.parent != 0 ? std::optional{trace} : std::nullopt;
}

Traceparent write_traceparent(const Trace& trace, std::uint64_t caller) noexcept {
  Traceparent text;
  fmt::format_to(text.data(), "00-{:016x}{:016x}-{:016x}-{:02x}", trace.high, trace.low, caller, trace.flags);
  return text;
}

}  // namespace linegate::telemetry
