#include "gate/responses/owners.hpp"

#include <array>
#include <mutex>

#include "gate/store/sqlite.hpp"

namespace linegate::responses {
namespace {

constexpr std::array migrations{R"(
  CREATE TABLE stored (
    id TEXT PRIMARY KEY, tenant INTEGER NOT NULL, backend TEXT NOT NULL, replica TEXT NOT NULL,
    tokens INTEGER NOT NULL, made INTEGER NOT NULL  -- Unix time, in seconds.
  ) WITHOUT ROWID;
  CREATE INDEX stored_by_age ON stored (made);
)"};

}  // namespace

struct Owners::State {
  explicit State(const std::filesystem::path& file) : database(file, migrations) {
    // A kill loses nothing. A power cut may forget the last few ids, which then get 404.
    database.run("PRAGMA synchronous = NORMAL");
  }

  std::mutex lock;
  store::Sqlite database;
  store::Query insert = database.prepare("INSERT OR IGNORE INTO stored VALUES (?, ?, ?, ?, ?, ?)");
  store::Query select = database.prepare("SELECT backend, replica, tokens FROM stored WHERE id = ? AND tenant = ?");
  store::Query expire =
      database.prepare("DELETE FROM stored WHERE id IN (SELECT id FROM stored WHERE made < ? LIMIT ?)");
};

Owners::Owners(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}
Owners::~Owners() = default;

Expected<std::unique_ptr<Owners>> Owners::open(const std::filesystem::path& data) {
  return store::attempt(
      [&] { return std::unique_ptr<Owners>{new Owners{std::make_unique<State>(data / "responses.db")}}; });
}

Expected<void> Owners::keep(store::TenantId tenant, std::span<const std::string> ids, const Owner& owner,
                            WallTime now) {
  const std::scoped_lock guard{state_->lock};
  return store::attempt([&] {
    state_->database.transaction([&] {
      // Old rows go faster than new ones come, a few at a time.
      state_->expire.with((now - kept_for).time_since_epoch() / 1s, 2 * ids.size()).run();
      for (const auto& id : ids) {
        state_->insert.with(id, tenant, owner.backend, owner.replica, owner.tokens, now.time_since_epoch() / 1s).run();
      }
    });
  });
}

Expected<std::optional<Owner>> Owners::find(store::TenantId tenant, std::span<const std::string_view> ids) {
  const std::scoped_lock guard{state_->lock};
  return store::attempt([&] {
    std::optional<Owner> largest;
    for (const auto id : ids) {
      auto& row = state_->select;
      bool found = false;
      for (row.with(id, tenant); row.next(); found = true) {
        const auto tokens = static_cast<std::uint64_t>(row.integer(2));
        if (!largest || tokens > largest->tokens)
          largest = {std::string{row.text(0)}, std::string{row.text(1)}, tokens};
      }
      if (!found) return std::optional<Owner>{};
    }
    return largest;
  });
}

}  // namespace linegate::responses
