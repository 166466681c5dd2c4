#include "guard/bus/e2e.hpp"

#include <array>

namespace linegate::bus {
namespace {

constexpr auto crc16_table = [] {
  std::array<std::uint16_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte << 8;
    for (int bit = 0; bit < 8; ++bit) crc = crc << 1 ^ (crc >> 15 & 1) * 0x1021;
    table[byte] = static_cast<std::uint16_t>(crc);
  }
  return table;
}();

constexpr auto crc32p4_table = [] {
  constexpr std::uint32_t reflected = 0xC8DF352F;  // 0xF4ACFB13, bit by bit from the other end.
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * reflected;
    table[byte] = crc;
  }
  return table;
}();

std::uint32_t crc_of_profile4(const Protection& e2e, Bytes payload) noexcept {
  return crc32p4(payload.subspan(e2e.offset + 12), crc32p4(payload.first(e2e.offset + 8)));
}

std::uint16_t crc_of_profile5(const Protection& e2e, Bytes payload) noexcept {
  const std::array id{static_cast<std::uint8_t>(e2e.data_id), static_cast<std::uint8_t>(e2e.data_id >> 8)};
  return crc16(id, crc16(payload.subspan(e2e.offset + 2), crc16(payload.first(e2e.offset))));
}

void put_big_endian(std::span<std::uint8_t> field, std::uint64_t number) noexcept {
  for (std::size_t i = field.size(); i > 0; --i, number >>= 8) field[i - 1] = static_cast<std::uint8_t>(number);
}

}  // namespace

std::uint16_t crc16(Bytes bytes, std::uint16_t before) noexcept {
  for (const std::uint8_t byte : bytes) before = before << 8 ^ crc16_table[before >> 8 ^ byte];
  return before;
}

std::uint32_t crc32p4(Bytes bytes, std::uint32_t before) noexcept {
  std::uint32_t crc = ~before;
  for (const std::uint8_t byte : bytes) crc = crc >> 8 ^ crc32p4_table[(crc ^ byte) & 0xFF];
  return ~crc;
}

std::optional<std::uint32_t> Protection::check(Bytes payload) const noexcept {
  if (payload.size() < bytes_needed()) return std::nullopt;
  if (profile == 5) {
    if ((payload[offset] | payload[offset + 1] << 8) != crc_of_profile5(*this, payload)) return std::nullopt;
    return payload[offset + 2];
  }
  if (big_endian(payload, offset, 2) != payload.size()) return std::nullopt;
  if (big_endian(payload, offset + 4, 4) != data_id) return std::nullopt;
  if (big_endian(payload, offset + 8, 4) != crc_of_profile4(*this, payload)) return std::nullopt;
  return big_endian(payload, offset + 2, 2);
}

void Protection::protect(std::span<std::uint8_t> payload, std::uint32_t counter) const noexcept {
  if (profile == 5) {
    payload[offset + 2] = static_cast<std::uint8_t>(counter);
    const std::uint16_t crc = crc_of_profile5(*this, payload);
    payload[offset] = static_cast<std::uint8_t>(crc);
    payload[offset + 1] = static_cast<std::uint8_t>(crc >> 8);
    return;
  }
  put_big_endian(payload.subspan(offset, 2), payload.size());
  put_big_endian(payload.subspan(offset + 2, 2), counter);
  put_big_endian(payload.subspan(offset + 4, 4), data_id);
  put_big_endian(payload.subspan(offset + 8, 4), crc_of_profile4(*this, payload));
}

}  // namespace linegate::bus
