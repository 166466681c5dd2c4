#pragma once

#include <strings.h>

#include <string_view>

namespace linegate {

/// Equality of ASCII text in any letter case.
[[nodiscard]] inline bool same_letters(std::string_view a, std::string_view b) noexcept {
  return a.size() == b.size() && (a.empty() || strncasecmp(a.data(), b.data(), a.size()) == 0);
}

}  // namespace linegate
