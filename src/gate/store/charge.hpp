#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "common/base/time.hpp"
#include "gate/store/money.hpp"

namespace linegate::store {

/// The store's numbers for names. They never change and are never reused.
using TenantId = std::uint32_t;
using AgentId = std::uint32_t;
/// One combination of backend, model and line.
using TargetId = std::uint32_t;

/// Shown as 32 hexadecimal digits, `high` first.
struct RequestId {
  std::uint64_t high = 0;
  std::uint64_t low = 0;
};

/// A day in UTC.
using Day = std::chrono::sys_days;
[[nodiscard]] constexpr Day day_of(WallTime time) noexcept { return std::chrono::floor<std::chrono::days>(time); }
[[nodiscard]] constexpr Day month_of(Day day) noexcept {
  const std::chrono::year_month_day date{day};
  return date.year() / date.month() / 1;
}

enum WasteKind : std::uint8_t { slow_upload, slow_reader, abandoned, rejected, unused_memory, waste_kinds };

/// One settled request. These bytes are the stored format.
struct Charge {
  std::uint64_t sequence = 0;  // From 1, with no gaps.
  WallTime time;
  RequestId request;
  Money cost = 0;      // Of the tokens.
  Money forgiven = 0;  // The part of cost and waste that ran past the tenant's credit.
  TenantId tenant = 0;
  AgentId agent = 0;
  TargetId target = 0;
  std::uint32_t estimated = 0;
  std::uint32_t input_tokens = 0;  // Includes the next two.
  std::uint32_t cached_tokens = 0;
  std::uint32_t cache_write_tokens = 0;
  std::uint32_t output_tokens = 0;
  std::array<std::uint32_t, unused_memory> first_waste_ms{};
  std::uint32_t abandoned_tokens = 0;
  std::uint32_t milliwatts = 0;
  std::uint32_t pue_thousandths = 0;
  std::uint32_t unused_memory_ms = 0;  // Zero in the first format, where these bytes were the top of the member before.
  Money kwh_price = 0;

  /// By `WasteKind`.
  [[nodiscard]] std::array<std::uint32_t, waste_kinds> waste_ms() const noexcept {
    return {first_waste_ms[0], first_waste_ms[1], first_waste_ms[2], first_waste_ms[3], unused_memory_ms};
  }
};
static_assert(sizeof(Charge) == 144 && std::has_unique_object_representations_v<Charge>);

struct WasteTotals {
  std::uint64_t requests = 0;
  std::uint64_t slot_ms = 0;
  Money charge = 0;
  __int128 energy_microjoules = 0;
  __int128 cooling_microjoules = 0;

  WasteTotals& operator+=(const WasteTotals& other) noexcept;
};

/// The sum of some charges. These bytes are the stored format.
struct Totals {
  Money cost = 0;
  std::uint64_t requests = 0;
  std::uint64_t input_tokens = 0;
  std::uint64_t output_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t cache_write_tokens = 0;
  std::uint64_t estimated_requests = 0;
  Money forgiven = 0;
  std::array<WasteTotals, unused_memory> first_waste{};
  __int128 abandoned_tokens = 0;
  WasteTotals unused_memory_waste;  // The first format ends before this.

  /// By `WasteKind`.
  [[nodiscard]] std::array<WasteTotals, waste_kinds> waste() const noexcept {
    return {first_waste[0], first_waste[1], first_waste[2], first_waste[3], unused_memory_waste};
  }
  Totals& operator+=(const Totals& other) noexcept;
  Totals& operator+=(const Charge& charge) noexcept;
  [[nodiscard]] Money waste_charge() const noexcept;
  /// What came off the balance.
  [[nodiscard]] Money spent() const noexcept { return cost + waste_charge() - forgiven; }
};
static_assert(sizeof(Totals) == 416 && std::has_unique_object_representations_v<Totals>);

/// The price of all the waste in one charge.
[[nodiscard]] Money waste_charge(const Charge& charge) noexcept;

}  // namespace linegate::store
