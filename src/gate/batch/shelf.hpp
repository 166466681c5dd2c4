#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gate/batch/records.hpp"

namespace linegate::store {
struct Place;
class Sql;
}  // namespace linegate::store

namespace linegate::batch {

/// The bytes of one file's content. Errors throw `store::Failure`.
class Medium {
 public:
  virtual ~Medium() = default;
  [[nodiscard]] virtual std::uint64_t size() = 0;
  /// False if it ends before `into` is full.
  [[nodiscard]] virtual bool read(std::uint64_t offset, std::span<char> into) = 0;
  /// At its end.
  virtual void write(std::uint64_t offset, std::string_view bytes) = 0;
  virtual void truncate(std::uint64_t size) = 0;
  virtual void sync() = 0;
};

/// Where a catalog keeps descriptions and content: in folders, or in a fleet's database. Any thread may `open`,
/// `release` and `expect_reachable`; the rest is called under the catalog's lock. Errors throw `store::Failure`.
class Shelf {
 public:
  struct Changes {
    bool are_all = false;                                            // Whatever is not among them is gone.
    std::map<std::string, std::optional<std::string>> descriptions;  // Nothing for one that was removed.
  };
  enum class Turn : std::uint8_t { theirs, ours, ours_unreleased };

  virtual ~Shelf() = default;

  /// Throws, without waiting, if it is known that every call would fail.
  virtual void expect_reachable() const {}
  /// No other gate changes anything during `work`.
  virtual void exclusively(const std::function<void()>& work) { work(); }
  /// What is new since the last call.
  [[nodiscard]] virtual Changes changes() = 0;
  /// Of a description, for messages.
  [[nodiscard]] virtual std::string name_of(const std::string& id) const = 0;
  virtual void save(const std::string& id, const std::string& description) = 0;
  virtual void remove(const std::string& id) = 0;

  /// Whether this gate runs each of these batches. It takes those whose gate is not up, or has released them.
  [[nodiscard]] virtual std::vector<Turn> take(std::span<const std::string> batches) {
    return {batches.size(), Turn::ours};
  }
  /// Leaves the batch to any gate.
  virtual void release(const std::string& /*batch*/) {}
  /// Throws if another gate has taken the batch.
  virtual void expect_ours(const std::string& /*batch*/) {}

  [[nodiscard]] virtual std::filesystem::path path_of(const std::string& id) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Medium> open(const Content& content, Records::Mode mode) = 0;
  virtual void remove_content(const std::string& id) = 0;
  /// The contents that no upload can still be adding to.
  [[nodiscard]] virtual std::vector<std::string> settled_contents() = 0;
};

[[nodiscard]] std::unique_ptr<Shelf> folder_shelf(const std::filesystem::path& data,
                                                  const std::filesystem::path& spool);
[[nodiscard]] std::unique_ptr<Shelf> database_shelf(const store::Place& place);

/// Adds everything on a shelf to a fleet's database, in the caller's transaction. Returns how many files and batches.
/// Those that are running stay with `gate`.
std::size_t copy_shelf(Shelf& from, store::Sql& to, const std::string& gate);

}  // namespace linegate::batch
