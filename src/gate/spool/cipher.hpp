#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

/// AES-256-GCM, in place.
namespace linegate::spool {

using Key = std::array<std::uint8_t, 32>;
using Nonce = std::array<std::uint8_t, 12>;
using Tag = std::array<std::uint8_t, 16>;

/// From the system's random source.
void randomize(std::span<std::uint8_t> bytes);

/// The tag also covers `context`. A key must never be used twice with one nonce.
[[nodiscard]] Tag encrypt(const Key& key, const Nonce& nonce, std::span<char> bytes, std::string_view context = {});
/// False if anything differs from what was encrypted.
[[nodiscard]] bool decrypt(const Key& key, const Nonce& nonce, std::span<char> bytes, Tag tag,
                           std::string_view context = {});

}  // namespace linegate::spool
