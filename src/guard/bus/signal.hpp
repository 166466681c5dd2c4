#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace linegate::bus {

using Bytes = std::span<const std::uint8_t>;

/// `size` bytes from `at`, the most significant first.
[[nodiscard]] constexpr std::uint64_t big_endian(Bytes bytes, std::size_t at, std::size_t size) noexcept {
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < size; ++i) number = number << 8 | bytes[at + i];
  return number;
}

enum class Coding : std::uint8_t { unsigned_integer, signed_integer, floating };

/// One number in a CAN frame or a SOME/IP payload.
struct Signal {
  struct Range {
    std::uint64_t first, last;
  };

  std::string name;
  /// Little-endian signals count bits from the lowest of byte 0, and big-endian ones from its highest.
  std::uint32_t first_bit = 0;
  std::uint32_t bits = 0;
  bool big_endian = false;
  Coding coding = Coding::unsigned_integer;
  double scale = 1;
  double offset = 0;
  /// The index of the signal whose raw value says whether this one is present, or -1.
  int multiplexer = -1;
  std::vector<Range> present_for;

  /// The least payload that holds it. The functions below need that much, and at most 64 bits.
  [[nodiscard]] std::size_t bytes_needed() const noexcept { return (first_bit + bits + 7) / 8; }
  [[nodiscard]] std::uint64_t raw(Bytes payload) const noexcept;
  [[nodiscard]] std::int64_t sign_extended(std::uint64_t raw) const noexcept {
    return static_cast<std::int64_t>(raw << (64 - bits)) >> (64 - bits);
  }
  [[nodiscard]] double value(Bytes payload) const noexcept;

  void put_raw(std::span<std::uint8_t> payload, std::uint64_t raw) const noexcept;
  /// Writes the nearest value that it can hold.
  void put(std::span<std::uint8_t> payload, double value) const noexcept;
};

/// The signals of one kind of frame or payload.
struct Layout {
  std::string name;
  std::size_t bytes = 0;
  std::vector<Signal> signals;

  /// False when the payload is too short for the signal, or a multiplexer selects another.
  [[nodiscard]] bool holds(const Signal& signal, Bytes payload) const noexcept;
  /// The index of a signal, or -1.
  [[nodiscard]] int find(std::string_view signal) const noexcept;
};

/// Letters, digits and underscores, which need no escaping in JSON or in a metric's label.
[[nodiscard]] bool is_identifier(std::string_view name) noexcept;

}  // namespace linegate::bus
