#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gate/batch/records.hpp"

/// The JSONL files of OpenAI's batches.
namespace linegate::batch {

constexpr std::uint32_t requests_max = 50'000;

/// The lines of a file that are not blank. It waits for the disk.
class LineReader {
 public:
  explicit LineReader(std::unique_ptr<Records> records) noexcept : records_(std::move(records)) {}

  /// Empty at the end. Of a line over `bytes_max`, only a little more than that is kept.
  [[nodiscard]] Expected<Buffer> next(std::uint64_t bytes_max = UINT64_MAX);
  /// Of the last line, from 1, as an editor counts.
  [[nodiscard]] std::uint32_t number() const noexcept { return number_; }

 private:
  std::unique_ptr<Records> records_;
  Buffer record_;
  std::size_t at_ = 0;
  std::uint32_t number_ = 0;
};

/// Why a batch failed. It quotes nothing from the file.
struct Mistake {
  std::string code;
  std::string message;
  std::uint32_t line = 0;  // 0 for the file as a whole.
};

/// Views of one line.
struct Line {
  std::string_view custom_id;  // Raw.
  std::string_view body;
};

[[nodiscard]] Expected<Line, Mistake> read_line(std::string_view text, std::string_view url);

struct Survey {
  std::uint32_t requests = 0;
  std::vector<Mistake> mistakes;  // The first hundred.
};

/// Checks a whole file, whose requests must all be for `url` and no larger than `body_bytes_max`.
[[nodiscard]] Expected<Survey> survey(LineReader& lines, std::string_view url, std::uint64_t body_bytes_max);

/// A line of the output file or the error file, for a request that was answered.
[[nodiscard]] Buffer answer_line(std::string_view request_id, std::string_view custom_id, int status,
                                 std::string_view body);
/// A line of the error file, for a request that was not run.
[[nodiscard]] Buffer error_line(std::string_view request_id, std::string_view custom_id, const Mistake& why);

}  // namespace linegate::batch
