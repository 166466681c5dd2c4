#pragma once

#include <string_view>

namespace linegate::classify {

/// Whether an English text points back at what was said: it opens with "and" or "what about", or has a word like
/// "that".
[[nodiscard]] bool refers_back(std::string_view text) noexcept;

}  // namespace linegate::classify
