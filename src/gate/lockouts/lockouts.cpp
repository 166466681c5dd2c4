#include "gate/lockouts/lockouts.hpp"

#include <fmt/chrono.h>

#include <array>
#include <map>
#include <mutex>

#include "gate/store/sqlite.hpp"

namespace linegate::lockouts {
namespace {

// Times are in nanoseconds since 1970.
constexpr std::array<const char*, 1> migrations{R"(
  CREATE TABLE violations (
    number INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL, agent TEXT NOT NULL, time INTEGER NOT NULL,
    request_id TEXT NOT NULL, pack TEXT NOT NULL, member TEXT NOT NULL, declared TEXT NOT NULL, found TEXT NOT NULL,
    until INTEGER, lifted INTEGER, lift_reason TEXT NOT NULL DEFAULT '', UNIQUE (request_id, time));
)"};

std::int64_t stored(WallTime time) { return time.time_since_epoch().count(); }

Record record_in(const store::Query& row) {
  const auto text = [&](int column) { return std::string{row.text(column)}; };
  const auto time = [&](int column) {
    return row.is_null(column) ? std::nullopt : std::optional{WallTime{Duration{row.integer(column)}}};
  };
  return {.who = {text(1), text(2)},
          .time = *time(3),
          .request_id = text(4),
          .pack = text(5),
          .violation = {text(6), text(7), text(8)},
          .until = time(9),
          .lifted = time(10),
          .lift_reason = text(11),
          .number = row.integer(0)};
}

}  // namespace

struct Lockouts::State {
  explicit State(const std::filesystem::path& file) : database(file, migrations) {}

  /// Safe to repeat, since a lift may overtake the write of its own lockout.
  void insert(const Record& record) {
    const auto& [member, declared, found] = record.violation;
    database.run(
        "INSERT OR IGNORE INTO violations (tenant, agent, time, request_id, pack, member, declared, found, until) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        record.who.tenant, record.who.agent, stored(record.time), record.request_id, record.pack, member, declared,
        found, record.until.transform(stored));
  }

  /// The caller holds `mutex`.
  const Record* lockout_of(const Who& who, WallTime now) const {
    const auto found = locked.find(who);
    return found != locked.end() && now < *found->second.until ? &found->second : nullptr;
  }

  std::mutex disk_mutex;  // Taken before `mutex`, which is never held while the disk works.
  store::Sqlite database;

  std::mutex mutex;
  std::map<Who, Record> locked;
  std::map<Who, std::uint32_t> observed;
  std::int64_t observed_minute = 0;
};

Lockouts::Lockouts(const std::filesystem::path& data) : state_(std::make_unique<State>(data / "lockouts.db")) {
  auto query = state_->database.prepare("SELECT * FROM violations WHERE until IS NOT NULL ORDER BY number");
  for (query.with(); query.next();) {
    const Record record = record_in(query);
    state_->locked[record.who] = record;
    if (record.lifted) state_->locked.erase(record.who);
  }
}

Lockouts::~Lockouts() = default;

std::optional<Record> Lockouts::find(const Who& who, Standing& standing, WallTime now) {
  const std::scoped_lock lock{state_->mutex};
  if (const Record* record = state_->lockout_of(who, now)) return *record;
  standing.is_clear = true;
  return {};
}

bool Lockouts::note(const Record& record, Standing& standing) {
  const std::scoped_lock lock{state_->mutex};
  if (record.until) {
    if (state_->lockout_of(record.who, record.time)) return false;
    state_->locked[record.who] = record;
    standing.is_clear = false;
    return true;
  }
  const std::int64_t minute = record.time.time_since_epoch() / 1min;
  if (std::exchange(state_->observed_minute, minute) != minute) state_->observed.clear();
  return ++state_->observed[record.who] <= observed_max;
}

Expected<void> Lockouts::write(const Record& record) {
  const std::scoped_lock lock{state_->disk_mutex};
  return store::attempt([&] {
    state_->database.transaction([&] {
      state_->insert(record);
      state_->database.run("DELETE FROM violations WHERE number <= last_insert_rowid() - ? AND ifnull(until, 0) <= ?",
                           records_max, stored(record.time));
    });
  });
}

Expected<bool> Lockouts::lift(const Who& who, std::string_view reason, WallTime now) {
  const std::scoped_lock disk_lock{state_->disk_mutex};
  Standing unused;
  const auto record = find(who, unused, now);
  if (!record) return false;
  return store::attempt([&] {
    state_->database.transaction([&] {
      state_->insert(*record);
      state_->database.run("UPDATE violations SET lifted = ?, lift_reason = ? WHERE request_id = ? AND time = ?",
                           stored(now), reason, record->request_id, stored(record->time));
    });
    const std::scoped_lock lock{state_->mutex};
    state_->locked.erase(who);
    return true;
  });
}

std::vector<Record> Lockouts::in_force(WallTime now) const {
  const std::scoped_lock lock{state_->mutex};
  std::vector<Record> records;
  for (const auto& [who, record] : state_->locked) {
    if (now < *record.until) records.push_back(record);
  }
  return records;
}

Expected<std::vector<Record>> Lockouts::history(std::int64_t before, std::int64_t count) {
  const std::scoped_lock lock{state_->disk_mutex};
  return store::attempt([&] {
    std::vector<Record> records;
    auto query = state_->database.prepare("SELECT * FROM violations WHERE number < ? ORDER BY number DESC LIMIT ?");
    for (query.with(before, count); query.next();) records.push_back(record_in(query));
    return records;
  });
}

std::string text_of(WallTime time) { return fmt::format("{:%FT%TZ}", std::chrono::floor<std::chrono::seconds>(time)); }

}  // namespace linegate::lockouts
