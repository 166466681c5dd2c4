#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "gate/store/failure.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace linegate::store {

using Blob = std::span<const std::byte>;

/// A prepared statement: `for (query.with(a, b); query.next();) use(query.text(0));`. Errors throw `Failure`.
class Query {
 public:
  /// Starts again with these parameters, which are copied: integers, text, `Blob`s, or optionals of them.
  template <class... Values>
  Query& with(const Values&... values) {
    reset();
    [[maybe_unused]] int index = 0;
    (bind(++index, values), ...);
    return *this;
  }
  /// Moves to the next row, if there is one.
  bool next();
  /// Runs to the end, and returns the first column of the last row, or 0.
  std::int64_t run();

  [[nodiscard]] bool is_null(int column) const noexcept;
  [[nodiscard]] std::int64_t integer(int column) const noexcept;
  /// Good until the next row.
  [[nodiscard]] std::string_view text(int column) const noexcept;
  [[nodiscard]] Blob blob(int column) const noexcept;

 private:
  friend class Sqlite;
  explicit Query(sqlite3_stmt* statement) noexcept;
  void reset() noexcept;
  void bind(int index, std::int64_t value);
  void bind(int index, std::string_view value);
  void bind(int index, Blob value);
  template <class T>
  void bind(int index, const std::optional<T>& value) {
    if (value) bind(index, *value);
  }

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

/// One SQLite file, for one thread at a time. A commit is on the disk when it returns. Errors throw `Failure`.
class Sqlite {
 public:
  /// Runs those `migrations` that the file has not had; their number is its format version. Refuses a newer file.
  Sqlite(const std::filesystem::path& file, std::span<const char* const> migrations);

  [[nodiscard]] Query prepare(std::string_view sql);
  /// As `Query::run`, for a statement used once.
  template <class... Values>
  std::int64_t run(std::string_view sql, const Values&... values) {
    return prepare(sql).with(values...).run();
  }

  /// All of `work`, or none if it throws. Transactions may nest.
  void transaction(const std::invocable auto& work) {
    execute("SAVEPOINT work");
    try {
      work();
      execute("RELEASE work");
    } catch (...) {
      roll_back();
      throw;
    }
  }

  [[nodiscard]] sqlite3* handle() noexcept { return connection_.get(); }

 private:
  void execute(const char* script);
  void roll_back() noexcept;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace linegate::store
