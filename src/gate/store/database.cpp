#include "gate/store/database.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <cstring>

namespace linegate::store {
namespace {

// To change the format, append a script. Never edit one that has been released.
constexpr std::array migrations{R"(
  CREATE TABLE tenants (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, settings TEXT);
  CREATE TABLE agents (id INTEGER PRIMARY KEY, tenant INTEGER NOT NULL, name TEXT NOT NULL, settings TEXT,
                       UNIQUE (tenant, name));
  CREATE TABLE keys (sha256 BLOB PRIMARY KEY, agent INTEGER, expires INTEGER NOT NULL);
  CREATE TABLE top_ups (tenant INTEGER NOT NULL, id TEXT NOT NULL, amount TEXT NOT NULL, time INTEGER NOT NULL,
                        PRIMARY KEY (tenant, id));
  CREATE TABLE targets (id INTEGER PRIMARY KEY, backend TEXT NOT NULL, model TEXT NOT NULL, line TEXT NOT NULL,
                        UNIQUE (backend, model, line));
  -- The day comes first, so that a fold rewrites only today's pages.
  CREATE TABLE usage (day INTEGER, tenant INTEGER, agent INTEGER, target INTEGER, totals BLOB NOT NULL,
                      PRIMARY KEY (day, tenant, agent, target)) WITHOUT ROWID;
  CREATE INDEX usage_by_tenant ON usage (tenant, day);
  CREATE TABLE progress (folded INTEGER, hash BLOB, first_kept INTEGER, months_before INTEGER);
  INSERT INTO progress VALUES (0, zeroblob(32), 1, 0);
)"};

constexpr std::string_view add_on_conflict = "ON CONFLICT DO UPDATE SET totals = add_totals(totals, excluded.totals)";

/// Zeros at the end are left off: most rows have no waste.
Blob blob_of(const Totals& totals) noexcept {
  Blob bytes = bytes_of(totals);
  constexpr std::array<std::byte, 16> zeros{};
  while (bytes.size() > zeros.size() && std::ranges::equal(bytes.last(zeros.size()), zeros)) {
    bytes = bytes.first(bytes.size() - zeros.size());
  }
  return bytes;
}

template <class T>
T from_blob(Blob bytes) noexcept {
  T value{};
  if (!bytes.empty()) std::memcpy(static_cast<void*>(&value), bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

void add_totals(sqlite3_context* context, int count, sqlite3_value** values) {
  Totals sum;
  for (sqlite3_value* value : std::span{values, static_cast<std::size_t>(count)}) {
    const auto* bytes = static_cast<const std::byte*>(sqlite3_value_blob(value));
    sum += from_blob<Totals>({bytes, static_cast<std::size_t>(sqlite3_value_bytes(value))});
  }
  const auto bytes = blob_of(sum);
  sqlite3_result_blob64(context, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
}

std::int64_t number_of(Day day) noexcept { return day.time_since_epoch().count(); }
Day day_at(const Query& row, int column) noexcept { return Day{std::chrono::days{row.integer(column)}}; }
std::uint32_t id_at(const Query& row, int column) noexcept { return static_cast<std::uint32_t>(row.integer(column)); }

/// The bounds for "tenant BETWEEN ? AND ?".
TenantId least(std::optional<TenantId> tenant) noexcept { return tenant.value_or(0); }
TenantId most(std::optional<TenantId> tenant) noexcept { return tenant.value_or(std::numeric_limits<TenantId>::max()); }

std::vector<NameRow> read_names(Query& row) {
  std::vector<NameRow> names;
  while (row.next()) {
    names.push_back({id_at(row, 0), id_at(row, 1), std::string{row.text(2)}});
    if (!row.is_null(3)) names.back().settings = row.text(3);
  }
  return names;
}

TopUp top_up_at(const Query& row) {
  const auto amount = parse_money(row.text(2));
  if (!amount) throw Failure{"the stored top-up \"{}\" has a damaged amount", row.text(1)};
  return {id_at(row, 0), std::string{row.text(1)}, *amount, WallTime{Duration{row.integer(3)}}};
}

}  // namespace

Database::Database(const std::filesystem::path& file) : sql_(file, migrations) {
  sqlite3_create_function(sql_.handle(), "add_totals", 2, SQLITE_UTF8, nullptr, add_totals, nullptr, nullptr);
}

void Database::transaction(const std::function<void()>& work) {
  const std::scoped_lock lock{mutex_};
  sql_.transaction(work);
}

TenantId Database::put_tenant(std::string_view name, std::optional<std::string_view> settings) {
  const std::scoped_lock lock{mutex_};
  return sql_.run("INSERT INTO tenants VALUES (NULL, ?1, ?2) ON CONFLICT DO UPDATE SET settings = ?2 RETURNING id",
                  name, settings);
}

AgentId Database::put_agent(TenantId tenant, std::string_view name, std::optional<std::string_view> settings) {
  const std::scoped_lock lock{mutex_};
  return sql_.run("INSERT INTO agents VALUES (NULL, ?1, ?2, ?3) ON CONFLICT DO UPDATE SET settings = ?3 RETURNING id",
                  tenant, name, settings);
}

TargetId Database::put_target(const Target& target) {
  const std::scoped_lock lock{mutex_};
  return sql_.run("INSERT INTO targets VALUES (NULL, ?1, ?2, ?3) ON CONFLICT DO UPDATE SET line = ?3 RETURNING id",
                  target.backend, target.model, target.line);
}

void Database::put_key(const KeyRow& key) {
  const std::scoped_lock lock{mutex_};
  sql_.run("REPLACE INTO keys VALUES (?, ?, ?)", bytes_of(key.sha256), key.agent,
           key.expires.time_since_epoch().count());
}

std::optional<TopUp> Database::add_top_up(const TopUp& top_up) {
  const std::scoped_lock lock{mutex_};
  auto earlier = sql_.prepare("SELECT * FROM top_ups WHERE tenant = ? AND id = ?");
  if (earlier.with(top_up.tenant, top_up.id).next()) return top_up_at(earlier);
  sql_.run("INSERT INTO top_ups VALUES (?, ?, ?, ?)", top_up.tenant, top_up.id, format_money(top_up.amount),
           top_up.time.time_since_epoch().count());
  return {};
}

std::vector<NameRow> Database::tenants() {
  const std::scoped_lock lock{mutex_};
  return read_names(sql_.prepare("SELECT id, id, name, settings FROM tenants").with());
}

std::vector<NameRow> Database::agents(std::optional<TenantId> tenant) {
  const std::scoped_lock lock{mutex_};
  return read_names(
      sql_.prepare("SELECT * FROM agents WHERE tenant BETWEEN ? AND ?").with(least(tenant), most(tenant)));
}

std::unordered_map<TargetId, Target> Database::targets() {
  const std::scoped_lock lock{mutex_};
  std::unordered_map<TargetId, Target> targets;
  for (auto row = sql_.prepare("SELECT * FROM targets"); row.next();) {
    targets[id_at(row, 0)] = {std::string{row.text(1)}, std::string{row.text(2)}, std::string{row.text(3)}};
  }
  return targets;
}

std::vector<KeyRow> Database::keys() {
  const std::scoped_lock lock{mutex_};
  std::vector<KeyRow> keys;
  for (auto row = sql_.prepare("SELECT * FROM keys"); row.next();) {
    keys.push_back({.sha256 = from_blob<seal::Digest>(row.blob(0)), .expires = WallTime{Duration{row.integer(2)}}});
    if (!row.is_null(1)) keys.back().agent = id_at(row, 1);
  }
  return keys;
}

std::vector<TopUp> Database::top_ups(std::optional<TenantId> tenant) {
  const std::scoped_lock lock{mutex_};
  std::vector<TopUp> all;
  auto row = sql_.prepare("SELECT * FROM top_ups WHERE tenant BETWEEN ? AND ? ORDER BY rowid");
  for (row.with(least(tenant), most(tenant)); row.next();) all.push_back(top_up_at(row));
  return all;
}

Money Database::lease(TenantId tenant, Money credit) {
  if (credit == unlimited) return unlimited;
  for (const auto& top_up : top_ups(tenant)) credit += top_up.amount;
  return credit;
}

Progress Database::progress() {
  const std::scoped_lock lock{mutex_};
  auto row = sql_.prepare("SELECT * FROM progress");
  row.next();
  return {.folded = {static_cast<std::uint64_t>(row.integer(0)), from_blob<seal::Digest>(row.blob(1))},
          .first_kept = static_cast<std::uint64_t>(row.integer(2)),
          .months_before = day_at(row, 3)};
}

void Database::fold(const UsageRows& rows, const Link& head) {
  std::vector<std::pair<UsageKey, const Totals*>> sorted;
  sorted.reserve(rows.size());
  for (const auto& [key, totals] : rows) sorted.emplace_back(key, &totals);
  std::ranges::sort(sorted);
  transaction([&] {
    const Day months_before = progress().months_before;
    auto add = sql_.prepare(fmt::format("INSERT INTO usage VALUES (?, ?, ?, ?, ?) {}", add_on_conflict));
    for (const auto& [key, totals] : sorted) {
      const Day day = key.day < months_before ? month_of(key.day) : key.day;
      add.with(number_of(day), key.tenant, key.agent, key.target, blob_of(*totals)).run();
    }
    sql_.run("UPDATE progress SET folded = ?, hash = ?", head.sequence, bytes_of(head.hash));
  });
}

void Database::set_first_kept(std::uint64_t sequence) {
  const std::scoped_lock lock{mutex_};
  sql_.run("UPDATE progress SET first_kept = max(first_kept, ?)", sequence);
}

void Database::roll_up(Day month) {
  transaction([&] {
    const Day done = progress().months_before;
    if (month <= done) return;
    constexpr std::string_view start = "unixepoch(day * 86400, 'unixepoch', 'start of month') / 86400";
    const auto days = fmt::format("FROM usage WHERE day >= ?1 AND day < ?2 AND day != {}", start);
    sql_.run(
        fmt::format("INSERT INTO usage SELECT {}, tenant, agent, target, totals {} {}", start, days, add_on_conflict),
        number_of(done), number_of(month));
    sql_.run("DELETE " + days, number_of(done), number_of(month));
    sql_.run("UPDATE progress SET months_before = ?", number_of(month));
  });
}

void Database::read_usage(std::optional<TenantId> tenant, Day first, Day last,
                          const std::function<void(const UsageKey&, const Totals&)>& visit) {
  const std::scoped_lock lock{mutex_};
  auto row = sql_.prepare(fmt::format("SELECT * FROM usage WHERE day BETWEEN ? AND ? AND {} ORDER BY day",
                                      tenant ? "tenant = ?" : "? IS NULL"));
  for (row.with(number_of(first), number_of(last), tenant); row.next();) {
    visit({id_at(row, 1), day_at(row, 0), id_at(row, 2), id_at(row, 3)}, from_blob<Totals>(row.blob(4)));
  }
}

}  // namespace linegate::store
