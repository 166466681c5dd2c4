#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/expected.hpp"

namespace linegate::classify {

struct Example {
  std::string text;
  std::string label;
  std::size_t line = 0;  // In its file, if it came from one.
};

/// Whether `label` is `unknown` or `oos`, which mean "none of these".
[[nodiscard]] bool means_unknown(std::string_view label);

enum class Columns : std::uint8_t { text, text_and_label };

/// Reads JSONL or CSV with `text` and `label`. With `Columns::text`, labels are left empty,
/// and a .txt file is read as one prompt a line.
[[nodiscard]] Expected<std::vector<Example>> read_examples(const std::filesystem::path& file, Columns columns);

}  // namespace linegate::classify
