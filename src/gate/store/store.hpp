#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "gate/store/database.hpp"
#include "gate/store/journal.hpp"
#include "gate/store/retention.hpp"
#include "gate/store/ring.hpp"

namespace linegate::store {

/// One data folder. A charge goes from the ring (`drain`) to the journal, to the disk (`sync`), and into the totals
/// (`fold`). It has no thread or clock of its own, and any thread may call. Errors throw `Failure`, lose nothing, and
/// leave the step to be tried again. Destroying it is the same as a kill.
class Store {
 public:
  static constexpr std::uint32_t ring_slots_default = 1 << 16;

  /// Locks the folder, and folds all that an earlier run left.
  explicit Store(const std::filesystem::path& folder, std::uint32_t ring_slots = ring_slots_default)
      : Store(Place{folder}, ring_slots) {}
  /// Also joins the fleet, if the place has one.
  explicit Store(const Place& place, std::uint32_t ring_slots = ring_slots_default);

  [[nodiscard]] const Place& place() const noexcept { return place_; }
  /// What recovery found that an operator should hear of.
  [[nodiscard]] const std::vector<std::string>& warnings() const noexcept { return warnings_; }
  [[nodiscard]] Ring& ring() noexcept { return ring_; }
  [[nodiscard]] Database& database() noexcept { return database_; }
  void set_retention(const Retention& retention);

  /// While this fails, the ring reads as blocked.
  void drain();
  /// One failure blocks the ring until a restart, since the kernel may have dropped the pages.
  void sync();
  /// Drains and syncs first, so the totals then have every charge settled before the call.
  void fold();
  /// In a fleet: what each agent spent in the charges that were folded since the last call.
  [[nodiscard]] std::unordered_map<AgentId, Money> take_folded();
  /// Applies the retention.
  void trim(Day today);

  [[nodiscard]] Verdict verify();
  /// Visits the charges still in the journal from number `from` on, for as long as `visit` returns true.
  void read_charges(std::uint64_t from, const std::function<bool(const Charge&)>& visit);

 private:
  [[nodiscard]] Link replay();
  void count(const Charge& charge);
  void write_block();
  [[nodiscard]] UsageRows recount(const Link& from, const Link& head) const;

  std::filesystem::path journal_folder_;
  File lock_;
  Place place_;
  Database database_;
  Ring ring_;
  std::vector<std::string> warnings_;

  // Taken in this order.
  std::mutex fold_mutex_;  // Also keeps `trim` away from those who read the journal.
  std::mutex sync_mutex_;
  std::mutex drain_mutex_;

  UsageRows folding_;  // Under fold_mutex_: left by a fold that failed.
  Link folded_;
  std::unordered_map<AgentId, Money> newly_folded_;
  std::optional<std::string> sync_failure_;  // Written under both sync_mutex_ and drain_mutex_.
  Retention retention_;                      // Written under both fold_mutex_ and drain_mutex_.
  // Under drain_mutex_:
  UsageRows unfolded_;
  std::vector<Entry> block_;
  std::optional<JournalWriter> writer_;
};

/// Keeps gates out of an existing data folder for as long as `lock`, which is open on it, lasts.
void lock_folder(const std::filesystem::path& folder, const File& lock);

/// Verifies a data folder, with or without a gate running on it, and repairs nothing.
[[nodiscard]] Verdict verify_folder(const std::filesystem::path& folder);

}  // namespace linegate::store
