#pragma once

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "common/base/expected.hpp"
#include "gate/spool/budget.hpp"
#include "gate/spool/cipher.hpp"
#include "gate/spool/disk.hpp"
#include "gate/spool/settings.hpp"

namespace linegate::spool {

/// Why a body could not be staged, or brought back.
enum class Trouble : std::uint8_t { full, tenant_full, disk_failed, no_turn };
using Done = Expected<void, Trouble>;

/// The staging file and the memory budgets. The file has no name, so nothing of it outlives the process.
/// Any thread may call.
class Spool {
 public:
  /// Told when the disk begins to fail.
  using Log = std::function<void(std::string_view)>;

  [[nodiscard]] static Expected<std::unique_ptr<Spool>> open(const std::filesystem::path& folder, Log log);
  /// Every entry and claim must be gone.
  ~Spool();

  /// In entries.
  [[nodiscard]] std::uint64_t bytes() const;

  Budget intake;
  std::array<Budget, 3> lines;

 private:
  friend class Entry;
  struct Piece {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    Tag tag{};
  };

  Spool(int file, Log log);
  [[nodiscard]] Expected<Piece, Trouble> allot(TenantId tenant, std::uint64_t size, const Settings& settings);
  void release(TenantId tenant, std::span<const Piece> pieces) noexcept;
  [[nodiscard]] Done check(int error);
  void sweep(const std::stop_token& stop);

  int file_;
  Log log_;
  std::atomic<int> last_error_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable_any released_some_;
  std::uint64_t bytes_ = 0;
  std::unordered_map<TenantId, std::uint64_t> tenant_bytes_;
  // The file is sparse, and cut into slots whose sizes are powers of two.
  std::uint64_t end_ = 0;
  std::array<std::vector<std::uint64_t>, 64> free_slots_;
  std::vector<Piece> released_;
  std::jthread sweeper_;
};

/// What a body needs of its request. It outlives every call that takes it.
struct Owner {
  Spool& spool;
  Disk& disk;
  loop::Waiter& waiter;
  const Settings& settings;
  TenantId tenant;
  Instant deadline;  // For a turn in memory.
};

/// Bytes in the spool, under a key of their own that is only in memory. Both go when this does.
class Entry {
 public:
  Entry(Spool& spool, TenantId tenant);
  Entry(const Entry&) = delete;
  ~Entry();

  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  /// Leaves `bytes` encrypted, or as they were if it fails.
  loop::Task<Done> append(Owner owner, std::span<char> bytes);
  /// `into` has `size()` bytes.
  loop::Task<Done> read(Owner owner, std::span<char> into);

 private:
  Spool& spool_;
  TenantId tenant_;
  Key key_;
  std::vector<Spool::Piece> pieces_;
  std::uint64_t size_ = 0;
};

}  // namespace linegate::spool
