#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/descriptor.hpp"
#include "common/base/time.hpp"
#include "guard/bus/signal.hpp"

namespace linegate::bus {

/// One data frame of a log. The views last until the next is read.
struct LoggedFrame {
  std::string_view seconds;  // As written, so that no digit is lost.
  std::uint32_t id = 0;      // With `extended_id` for a 29-bit one.
  Bytes payload;

  [[nodiscard]] Duration time() const noexcept;
};

/// Reads what `candump -L` or `candump -ta` wrote, from a file or a pipe, in constant memory.
/// Empty lines, comments, and remote and error frames are passed over.
class CandumpReader {
 public:
  /// "-" is standard input.
  [[nodiscard]] static Expected<CandumpReader> open(const std::filesystem::path& file);

  /// False at the end of the log, or at a bad line, after which `error` says what is wrong.
  [[nodiscard]] bool next(LoggedFrame& frame);
  [[nodiscard]] const std::string& error() const noexcept { return error_; }
  /// Moves to the next frame only as far as the input at hand goes. False when `next` would have to wait.
  [[nodiscard]] bool next_at_hand(LoggedFrame& frame);

  /// A file can instead be read in parts, in any order. A pipe has none.
  [[nodiscard]] std::size_t parts() const noexcept;
  /// Puts the lines that begin in that part at hand. An error's line is then counted from there.
  void load_part(std::size_t part);

 private:
  enum class Line : std::uint8_t { frame, other, bad };
  Line parse(const char* at, LoggedFrame& frame) noexcept;
  bool refill();

  Descriptor file_;
  std::string name_;
  std::string error_;
  std::vector<char> block_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t line_ = 0;
  std::array<std::uint8_t, 64> payload_{};
};

}  // namespace linegate::bus
