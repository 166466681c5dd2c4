#pragma once

#include <cstdint>
#include <optional>

#include "common/base/time.hpp"
#include "gate/store/charge.hpp"

namespace linegate::ledger {

using store::Money;
using store::RequestId;

/// What one token costs, in the units of `Money`.
struct Price {
  std::int64_t input = 0;
  std::int64_t cached_input = 0;
  std::int64_t cache_write = 0;
  std::int64_t output = 0;

  bool operator==(const Price&) const = default;
};

/// How wasted slot time becomes energy and money.
struct Energy {
  std::uint32_t milliwatts = 25'000;  // Of one busy slot.
  std::uint32_t pue_thousandths = 1'200;
  Duration grace = 1s;  // This much of a slow upload, and of a slow reader, is ordinary.
  Money kwh_price = 0;

  bool operator==(const Energy&) const = default;
};

/// All that is needed to bill work on one backend.
struct Tariff {
  store::TargetId target = 0;
  Price price;
  Energy energy;

  bool operator==(const Tariff&) const = default;
};

struct Tokens {
  std::uint64_t input = 0;  // All of it, including the next two.
  std::uint64_t cached_input = 0;
  std::uint64_t cache_write = 0;
  std::uint64_t output = 0;
};

/// Slot time lost through the client's own doing. Time in a queue, or lost to a backend's fault, is not waste.
struct Waste {
  Duration slow_upload{};  // A slot was held while the body was still arriving.
  Duration slow_reader{};  // The backend was held back because the client was not reading.
  Duration abandoned{};    // Spent on output that was never delivered, because the client left.
  std::uint64_t abandoned_tokens = 0;
  Duration rejected{};       // Spent on a request that the backend refused as malformed.
  Duration unused_memory{};  // Memory that was declared, reserved and not used, as a share of a slot.
};

/// How a request ended.
struct Outcome {
  RequestId request;
  Tokens tokens;
  bool estimated = false;  // The backend did not report `tokens`.
  Waste waste;
  std::optional<std::uint32_t> measured_milliwatts;  // Of this slot, where the backend reports its power.
};

/// Prices an outcome. Who pays, and when, is left for the caller to fill in.
[[nodiscard]] store::Charge bill(const Tariff& tariff, const Outcome& outcome) noexcept;

}  // namespace linegate::ledger
