#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/expected.hpp"

namespace linegate::files {

/// Reads a UTF-8 table from a file or a pipe one row at a time, in constant memory.
///
/// The header is the first row that has all the required columns, in any order and letter case; it decides whether the
/// separator is a comma, a semicolon, a tab or a bar. Rows above it, empty rows and other columns are passed over.
/// Every failure reads "FILE:LINE: what; how to fix it".
class CsvReader {
 public:
  /// A longer row is refused.
  static constexpr std::size_t row_bytes_max = 32 << 20;

  /// Columns are then known by their place in `required` followed by `optional`.
  [[nodiscard]] static Expected<CsvReader> open(const std::filesystem::path& path,
                                                const std::vector<std::string>& required,
                                                const std::vector<std::string>& optional = {});
  /// The same for a file that has been read already. `path` is for messages.
  [[nodiscard]] static Expected<CsvReader> parse(std::string bytes, const std::filesystem::path& path,
                                                 const std::vector<std::string>& required);
  CsvReader(CsvReader&&) noexcept;
  CsvReader& operator=(CsvReader&&) noexcept;
  ~CsvReader();

  /// Moves to the next row. False at the end of the file.
  [[nodiscard]] Expected<bool> next();

  /// False for an optional column that the file lacks.
  [[nodiscard]] bool has(std::size_t column) const noexcept;
  /// Without padding or quotes. Valid until `next`.
  [[nodiscard]] std::string_view text(std::size_t column) const noexcept;
  /// May be NaN or infinite. A decimal comma is read as such, unless it could equally well mark thousands.
  [[nodiscard]] Expected<double> number(std::size_t column);

  /// The line on which this row starts, from 1.
  [[nodiscard]] std::size_t line() const noexcept;
  /// "FILE:LINE", to begin a message about this row.
  [[nodiscard]] std::string where() const;

 private:
  struct State;
  explicit CsvReader(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace linegate::files
