#pragma once

#include <string>
#include <string_view>

#include "common/base/buffer.hpp"

namespace linegate::dialect {

// A "raw" string is what lies between the quotes in a JSON document, escapes and all.
// Every document given to this module lies in a `Buffer`, since the parser reads into its padding.

/// Appends the text that `raw` stands for. One with a broken escape adds nothing.
void append_unescaped(Buffer& out, std::string_view raw);

/// The text that `raw` stands for: `raw` itself if it has no escapes, and otherwise kept in `storage`.
[[nodiscard]] std::string_view unescaped(std::string_view raw, Buffer& storage);

/// Appends `text` as the inside of a JSON string.
void append_escaped(Buffer& out, std::string_view text);

/// `text` as a JSON string with its quotes. For names, not payload.
[[nodiscard]] std::string quoted(std::string_view text);

}  // namespace linegate::dialect
