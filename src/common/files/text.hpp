#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/base/expected.hpp"

namespace linegate::files {

/// Without the white space at either end, no-break spaces included.
[[nodiscard]] std::string_view trim(std::string_view text) noexcept;
/// Without the byte order mark that Windows programs put first.
[[nodiscard]] std::string_view without_bom(std::string_view text) noexcept;
/// Takes the first line off `rest`, whichever way it ends, and gives it trimmed and with no byte order mark.
[[nodiscard]] std::string_view take_line(std::string_view& rest) noexcept;
/// Changes ASCII letters only.
[[nodiscard]] std::string lower_case(std::string_view text);

/// Whether this is well-formed UTF-8 with no NUL, which UTF-16 is full of.
[[nodiscard]] bool is_utf8(std::string_view text) noexcept;
/// What to tell the owner of a file that fails `is_utf8`.
[[nodiscard]] tl::unexpected<std::string> not_utf8(std::string_view file, std::size_t line);

}  // namespace linegate::files
