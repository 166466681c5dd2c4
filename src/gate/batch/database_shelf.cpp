#include <mutex>

#include "gate/batch/shelf.hpp"
#include "gate/store/place.hpp"
#include "gate/store/postgres.hpp"

namespace linegate::batch {
namespace {

using store::Row;

constexpr std::size_t window_bytes = 1 << 20;
constexpr Duration upload_time_max = 24h;
constexpr Duration removals_kept = 30 * 24h;

constexpr const char* save_object = R"(INSERT INTO objects VALUES (?1, ?2, ?3)
                                       ON CONFLICT (id) DO UPDATE SET description = ?2, revision = ?3)";
/// Holds of an upload, and of the results of batch ?3 while gate ?4 runs it. No gate can take the batch meanwhile.
constexpr std::string_view may_write = "coalesce((SELECT runner FROM objects WHERE id = ?3 FOR SHARE), ?4) = ?4";

/// The connection that all contents go through.
struct Line {
  store::Place place;
  store::Postgres sql{place.url};
  std::mutex mutex;

  [[nodiscard]] std::unique_lock<std::mutex> take() {
    place.expect_reachable();
    return std::unique_lock{mutex};
  }
};

/// A row for each write.
class InRows final : public Medium {
 public:
  InRows(Line& line, const Content& content) : line_(line), id_(content.path), batch_(content.batch) {}

  std::uint64_t size() override {
    const auto lock = line_.take();
    return line_.sql.run("SELECT start + length(bytes) FROM contents WHERE id = ?1 ORDER BY start DESC LIMIT 1", id_);
  }

  bool read(std::uint64_t offset, std::span<char> into) override {
    const auto is_in_window = [&] { return offset >= start_ && offset + into.size() <= start_ + window_.size(); };
    if (!is_in_window()) {
      const auto lock = line_.take();
      window_.clear();
      line_.sql.read(R"(SELECT start, bytes FROM contents WHERE id = ?1 AND start < ?3 AND
                          start >= (SELECT max(start) FROM contents WHERE id = ?1 AND start <= ?2) ORDER BY start)",
                     {id_, offset, offset + std::max(into.size(), window_bytes)}, [this](const Row& row) {
                       const auto start = static_cast<std::uint64_t>(row.integer(0));
                       if (window_.empty()) start_ = start;
                       if (start == start_ + window_.size()) window_ += row.text(1);
                     });
    }
    if (!is_in_window()) return false;
    window_.copy(into.data(), into.size(), offset - start_);
    return true;
  }

  void write(std::uint64_t offset, std::string_view bytes) override {
    static const auto insert = fmt::format("INSERT INTO contents SELECT ?1, ?2, ?5 WHERE {} RETURNING 1", may_write);
    const auto lock = line_.take();
    if (line_.sql.run(insert, id_, offset, batch_, line_.place.gate, store::blob_of(bytes)) == 0) {
      throw store::Failure{"another gate has taken it over"};
    }
  }

  void truncate(std::uint64_t size) override {
    static const auto drop = fmt::format("DELETE FROM contents WHERE id = ?1 AND start >= ?2 AND {}", may_write);
    static const auto cut = fmt::format(
        "UPDATE contents SET bytes = substring(bytes for (?2 - start)::integer) "
        "WHERE id = ?1 AND start < ?2 AND start + length(bytes) > ?2 AND {}",
        may_write);
    const auto lock = line_.take();
    window_.clear();
    for (const auto& statement : {drop, cut}) line_.sql.run(statement, id_, size, batch_, line_.place.gate);
  }

  void sync() override {}  // Each write is a commit.

 private:
  Line& line_;
  std::string id_;
  std::string batch_;
  std::uint64_t start_ = 0;
  std::string window_;  // Ciphertext.
};

class DatabaseShelf final : public Shelf {
 public:
  explicit DatabaseShelf(const store::Place& place) : line_{place}, sql_(place.url) {
    sql_.run("DELETE FROM objects WHERE description IS NULL AND revision < ?1", place.run - removals_kept / 1us);
  }

  void expect_reachable() const override { line_.place.expect_reachable(); }

  void exclusively(const std::function<void()>& work) override try {
    sql_.transaction([&] {
      claimed_ = sql_.claim("batches").after;
      work();
    });
  } catch (...) {
    read_ = -1;  // The catalog may have changes that the database has not.
    throw;
  }

  Changes changes() override {
    Changes found{.are_all = read_ < 0};
    std::int64_t latest = std::max<std::int64_t>(read_, 0);
    sql_.read("SELECT id, description, revision FROM objects WHERE revision > ?1", {read_}, [&](const Row& row) {
      auto& description = found.descriptions[std::string{row.text(0)}];
      if (!row.is_null(1)) description = row.text(1);
      latest = std::max(latest, row.integer(2));
    });
    read_ = latest;
    return found;
  }
  [[nodiscard]] std::string name_of(const std::string& id) const override {
    return fmt::format("{}: row {} of linegate.objects", sql_.name(), id);
  }
  void save(const std::string& id, const std::string& description) override {
    sql_.run(save_object, id, description, claimed_);
  }
  void remove(const std::string& id) override { sql_.run(save_object, id, store::Value{}, claimed_); }

  std::vector<Turn> take(std::span<const std::string> batches) override {
    std::vector<store::Values> ids;
    for (const auto& id : batches) ids.push_back({id, line_.place.gate});
    std::vector<Turn> turns(ids.size(), Turn::theirs);
    std::vector<store::Values> taken;
    sql_.each(R"(SELECT runner, (SELECT state FROM gates WHERE gate = runner), (SELECT state FROM gates WHERE gate = ?2)
                 FROM objects WHERE id = ?1)",
              ids, [&](std::size_t i, const Row& row) {
                if (row.text(0) == line_.place.gate) {
                  turns[i] = Turn::ours;
                } else if (row.text(1) != "up" && row.text(2) == "up") {
                  turns[i] = row.is_null(0) ? Turn::ours : Turn::ours_unreleased;
                  taken.push_back(ids[i]);
                }
              });
    sql_.each("UPDATE objects SET runner = ?2 WHERE id = ?1", taken);
    return turns;
  }
  void release(const std::string& batch) override {
    const auto lock = line_.take();
    line_.sql.run("UPDATE objects SET runner = NULL WHERE id = ?1 AND runner = ?2", batch, line_.place.gate);
  }
  void expect_ours(const std::string& batch) override {
    if (sql_.run("SELECT 1 FROM objects WHERE id = ?1 AND runner = ?2", batch, line_.place.gate) == 0) {
      throw store::Failure{"another gate has taken it over"};
    }
  }

  [[nodiscard]] std::filesystem::path path_of(const std::string& id) const override { return id; }
  std::unique_ptr<Medium> open(const Content& content, Records::Mode) override {
    return std::make_unique<InRows>(line_, content);
  }
  void remove_content(const std::string& id) override { sql_.run("DELETE FROM contents WHERE id = ?1", id); }
  std::vector<std::string> settled_contents() override {
    // An id begins with the time at which it was made.
    const auto before = fmt::format("file-{:014x}", line_.place.run - upload_time_max / 1us);
    std::vector<std::string> ids;
    sql_.read(R"(SELECT id FROM contents WHERE start = 0 AND id < ?1 COLLATE "C")", {before},
              [&](const Row& row) { ids.emplace_back(row.text(0)); });
    return ids;
  }

 private:
  Line line_;
  store::Postgres sql_;
  std::int64_t read_ = -1;
  std::int64_t claimed_ = 0;
};

}  // namespace

std::unique_ptr<Shelf> database_shelf(const store::Place& place) { return std::make_unique<DatabaseShelf>(place); }

std::size_t copy_shelf(Shelf& from, store::Sql& to, const std::string& gate) {
  const auto descriptions = from.changes().descriptions;
  const std::int64_t revision = to.claim("batches").after;
  for (const auto& [id, description] : descriptions) {
    to.run("INSERT INTO objects VALUES (?1, ?2, ?3, ?4)", id, description, revision, gate);
  }
  for (const std::string& id : from.settled_contents()) {
    const auto medium = from.open({from.path_of(id)}, Records::Mode::read);
    for (std::uint64_t start = 0, size = medium->size(); start < size; start += window_bytes) {
      std::string bytes(std::min(window_bytes, size - start), '\0');
      if (!medium->read(start, bytes)) throw store::Failure{"{}: it is cut short", from.path_of(id).string()};
      to.run("INSERT INTO contents VALUES (?1, ?2, ?3)", id, start, bytes);
    }
  }
  return descriptions.size();
}

}  // namespace linegate::batch
