#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace linegate::seal {

using Digest = std::array<std::uint8_t, 32>;

/// Takes no lock and allocates nothing.
[[nodiscard]] Digest sha256(std::string_view bytes) noexcept;

/// The next link of a hash chain: SHA-256 of `previous` and then `entry`.
[[nodiscard]] Digest link(const Digest& previous, std::span<const std::byte> entry) noexcept;

[[nodiscard]] std::string to_hex(std::span<const std::uint8_t> bytes);
/// 64 hexadecimal digits, in either case.
[[nodiscard]] std::optional<Digest> digest_from_hex(std::string_view hex) noexcept;

/// 192 bits from the system's random source, in hexadecimal.
[[nodiscard]] std::string random_key();

}  // namespace linegate::seal
