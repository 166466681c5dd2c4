#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gate/store/failure.hpp"

namespace linegate::store {

using Blob = std::span<const std::byte>;

[[nodiscard]] inline Blob blob_of(std::string_view text) noexcept { return std::as_bytes(std::span{text}); }

/// Bytes that are missing at the end read as zeros.
template <class T>
[[nodiscard]] T from_blob(Blob bytes) noexcept {
  T value{};
  if (!bytes.empty()) std::memcpy(static_cast<void*>(&value), bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

/// A copy of one parameter.
struct Value {
  enum class Kind : std::uint8_t { null, integer, text, blob };

  Value() = default;
  Value(std::integral auto value) noexcept : kind(Kind::integer), number(static_cast<std::int64_t>(value)) {}
  template <std::convertible_to<std::string_view> Text>
  Value(const Text& text) : kind(Kind::text), bytes(text) {}
  Value(Blob blob) : kind(Kind::blob), bytes(reinterpret_cast<const char*>(blob.data()), blob.size()) {}
  template <class T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value()) {}

  Kind kind = Kind::null;
  std::int64_t number = 0;
  std::string bytes;
};
using Values = std::vector<Value>;

/// One row of a result. It and its views are good only during the visit.
class Row {
 public:
  [[nodiscard]] virtual int columns() const noexcept = 0;
  [[nodiscard]] virtual Value::Kind kind(int column) const noexcept = 0;
  /// 0 for anything but an integer.
  [[nodiscard]] virtual std::int64_t integer(int column) const noexcept = 0;
  [[nodiscard]] virtual std::string_view text(int column) const noexcept = 0;

  [[nodiscard]] bool is_null(int column) const noexcept { return kind(column) == Value::Kind::null; }
  [[nodiscard]] Blob blob(int column) const noexcept { return blob_of(text(column)); }
  [[nodiscard]] Values values() const;

 protected:
  ~Row() = default;
};

/// A topic's revision before and after a transaction that changes it.
struct Revisions {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

/// A connection to SQLite or PostgreSQL, for one thread at a time. Statements are written in what the two have in
/// common, with parameters as ?1, ?2 and so on. A commit is on the disk when it returns. Errors throw `Failure`.
class Sql {
 public:
  using Visit = std::function<void(std::size_t run, const Row&)>;

  Sql() = default;
  Sql(const Sql&) = delete;
  Sql& operator=(const Sql&) = delete;
  virtual ~Sql() = default;

  /// Runs the statement once for each set of parameters, with no round trip between them. `visit` may run others.
  virtual void each(const std::string& sql, std::span<const Values> runs, const Visit& visit) = 0;
  void each(const std::string& sql, std::span<const Values> runs) { each(sql, runs, {}); }
  void read(const std::string& sql, const Values& values, const std::function<void(const Row&)>& visit);
  /// Returns the first column of the last row, or 0.
  template <class... Given>
  std::int64_t run(const std::string& sql, const Given&... values) {
    return last_integer(sql, {Value(values)...});
  }

  /// All of `work`, or none if it throws. One inside another is part of it.
  void transaction(const std::function<void()>& work) { enclose("BEGIN", work); }
  /// Ends the transaction that is under way, with its claims, and begins another in its place.
  void commit_so_far() { execute("COMMIT; BEGIN"); }
  /// Everything that `work` reads is of one moment.
  virtual void snapshot(const std::function<void()>& work) { transaction(work); }

  // How gates that share a database take turns and hear of changes. A file has one gate, and no revisions.

  /// Makes other gates that claim `topic` wait until this transaction ends. Revisions rise in the order of commits.
  virtual Revisions claim(std::string_view /*topic*/) { return {}; }
  [[nodiscard]] virtual std::int64_t revision(std::string_view /*topic*/) { return 0; }

 protected:
  /// Statements with no parameters and no result.
  virtual void execute(const char* script) = 0;
  void enclose(const char* begin, const std::function<void()>& work);
  [[nodiscard]] bool in_transaction() const noexcept { return in_transaction_; }

 private:
  std::int64_t last_integer(const std::string& sql, const Values& values);

  bool in_transaction_ = false;
};

/// Adds each row of `table` in one database to the same table in another. Returns how many.
std::size_t copy_table(Sql& from, Sql& to, std::string_view table);

}  // namespace linegate::store
