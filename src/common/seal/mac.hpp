#pragma once

#include <initializer_list>
#include <string_view>

#include "common/seal/seal.hpp"

namespace linegate::seal {

[[nodiscard]] inline std::string_view bytes_of(const Digest& digest) noexcept {
  return {reinterpret_cast<const char*>(digest.data()), digest.size()};
}

/// HMAC-SHA-256 of the parts, joined.
[[nodiscard]] Digest hmac(std::string_view key, std::initializer_list<std::string_view> parts);

/// Equality, in a time that does not show where two differ.
[[nodiscard]] bool same_secret(std::string_view a, std::string_view b) noexcept;

}  // namespace linegate::seal
