#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "guard/bus/signal.hpp"

namespace linegate::bus {

/// CRC-16/CCITT-FALSE. Pass an earlier result as `before` to go on from it.
[[nodiscard]] std::uint16_t crc16(Bytes bytes, std::uint16_t before = 0xFFFF) noexcept;
/// AUTOSAR's CRC-32P4.
[[nodiscard]] std::uint32_t crc32p4(Bytes bytes, std::uint32_t before = 0) noexcept;

/// The counter and CRC of one message, by AUTOSAR E2E profile 4 or 5.
struct Protection {
  int profile = 5;
  std::uint32_t data_id = 0;
  std::size_t offset = 0;  // Of the header, in bytes.
  /// A counter may advance by this much, so one message fewer may be lost in a row.
  std::uint32_t counter_step_max = 2;

  [[nodiscard]] std::size_t bytes_needed() const noexcept { return offset + (profile == 4 ? 12 : 3); }
  /// How far the counter has advanced, across its wrap.
  [[nodiscard]] std::uint32_t advance(std::uint32_t from, std::uint32_t to) const noexcept {
    return (to - from) & (profile == 4 ? 0xFFFF : 0xFF);
  }

  /// The counter, if the length, the data id and the CRC are right.
  [[nodiscard]] std::optional<std::uint32_t> check(Bytes payload) const noexcept;
  /// Writes the header. The payload has at least `bytes_needed`.
  void protect(std::span<std::uint8_t> payload, std::uint32_t counter) const noexcept;
};

}  // namespace linegate::bus
