#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/base/expected.hpp"
#include "common/base/time.hpp"

namespace linegate::learn {

/// One line of a log of prompts and answers.
struct Logged {
  std::size_t line = 0;
  std::string body;  // Of a chat request.
  std::string answer;
  bool is_text = true;  // Otherwise `answer` is the JSON of a message, such as a tool call.
  std::string tenant;
  std::string model;
  std::optional<double> temperature;
  std::optional<WallTime> time;
  std::optional<std::uint64_t> input_tokens;
  std::optional<std::uint64_t> output_tokens;
};

/// At least one, in the order of the file.
[[nodiscard]] Expected<std::vector<Logged>> read_log(const std::filesystem::path& file);

}  // namespace linegate::learn
