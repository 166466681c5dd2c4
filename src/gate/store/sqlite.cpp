#include "gate/store/sqlite.hpp"

#include <sqlite3.h>

namespace linegate::store {
namespace {

void check(sqlite3* connection, int status) {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  throw Failure{"{}: {}", sqlite3_db_filename(connection, "main"), sqlite3_errmsg(connection)};
}

void check(sqlite3_stmt* statement, int status) { check(sqlite3_db_handle(statement), status); }

}  // namespace

Query::Query(sqlite3_stmt* statement) noexcept : statement_(statement, sqlite3_finalize) {}

void Query::reset() noexcept {
  sqlite3_reset(statement_.get());
  sqlite3_clear_bindings(statement_.get());
}

void Query::bind(int index, std::int64_t value) {
  check(statement_.get(), sqlite3_bind_int64(statement_.get(), index, value));
}

// SQLite reads a null pointer as NULL, and an empty view may have one.
void Query::bind(int index, std::string_view value) {
  check(statement_.get(), sqlite3_bind_text64(statement_.get(), index, value.empty() ? "" : value.data(), value.size(),
                                              SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Query::bind(int index, Blob value) {
  const void* bytes = value.empty() ? static_cast<const void*>("") : value.data();
  check(statement_.get(), sqlite3_bind_blob64(statement_.get(), index, bytes, value.size(), SQLITE_TRANSIENT));
}

bool Query::next() {
  const int status = sqlite3_step(statement_.get());
  check(statement_.get(), status);
  return status == SQLITE_ROW;
}

std::int64_t Query::run() {
  std::int64_t last = 0;
  while (next()) last = integer(0);
  return last;
}

bool Query::is_null(int column) const noexcept { return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL; }

std::int64_t Query::integer(int column) const noexcept { return sqlite3_column_int64(statement_.get(), column); }

Blob Query::blob(int column) const noexcept {
  const auto* bytes = static_cast<const std::byte*>(sqlite3_column_blob(statement_.get(), column));
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

std::string_view Query::text(int column) const noexcept {
  const auto bytes = blob(column);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Sqlite::Sqlite(const std::filesystem::path& file, std::span<const char* const> migrations)
    : connection_(nullptr, sqlite3_close_v2) {
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
  const int status = sqlite3_open_v2(file.c_str(), std::out_ptr(connection_), flags, nullptr);
  if (status != SQLITE_OK) throw Failure{"{}: {}", file.string(), sqlite3_errstr(status)};
  sqlite3_busy_timeout(handle(), 5000);
  execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608");

  const auto version = static_cast<std::size_t>(run("PRAGMA user_version"));
  if (version > migrations.size()) {
    throw Failure{"{}: has format {}, and this Linegate reads up to {}; use the newer Linegate that wrote it",
                  file.string(), version, migrations.size()};
  }
  if (version == migrations.size()) return;
  transaction([&] {
    for (const char* migration : migrations.subspan(version)) execute(migration);
    run(fmt::format("PRAGMA user_version = {}", migrations.size()));
  });
}

Query Sqlite::prepare(std::string_view sql) {
  sqlite3_stmt* statement = nullptr;
  check(handle(), sqlite3_prepare_v2(handle(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr));
  return Query{statement};
}

void Sqlite::execute(const char* script) { check(handle(), sqlite3_exec(handle(), script, nullptr, nullptr, nullptr)); }

// After some errors SQLite has rolled back already, and this fails harmlessly.
void Sqlite::roll_back() noexcept { sqlite3_exec(handle(), "ROLLBACK", nullptr, nullptr, nullptr); }

}  // namespace linegate::store
