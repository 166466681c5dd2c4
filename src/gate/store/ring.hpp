#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>

#include "gate/store/charge.hpp"

namespace linegate::store {

/// The newest charges, in a mapped file of fixed size, on their way to the journal. A copy into it is in the page
/// cache, so it outlives the process with no system call; and its blocks are allocated once, so a full disk cannot
/// take them away. Only the journal is synced.
class Ring {
 public:
  /// An existing file keeps its own number of slots.
  Ring(const std::filesystem::path& file, std::uint32_t slots);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  // For the request path, from any thread.

  /// Promises a slot to one `append`. False when there is none.
  [[nodiscard]] bool reserve() noexcept;
  void unreserve(std::int64_t slots = 1) noexcept { room_.fetch_add(slots, std::memory_order_release); }
  /// Numbers the charge and stores it in a reserved slot.
  void append(const Charge& charge) noexcept;
  /// Whether the journal behind it cannot be written.
  [[nodiscard]] bool blocked() const noexcept { return blocked_.load(std::memory_order_relaxed); }

  // For the store.

  /// The charge with this number, if it is here and whole.
  [[nodiscard]] std::optional<Charge> find(std::uint64_t sequence) const noexcept;
  /// Goes on after `last`, which is in the journal, and erases anything later that a power cut left.
  void resume(std::uint64_t last);
  [[nodiscard]] std::uint64_t last() const noexcept { return last_.load(std::memory_order_acquire); }
  /// For a charge up to `last()` whose slot has not been given back with `unreserve`.
  [[nodiscard]] const Charge& at(std::uint64_t sequence) const noexcept;
  /// Takes the page faults of the next `slots` appends here, and not on an event loop.
  void touch_ahead(std::uint64_t slots) noexcept;
  void set_blocked(bool blocked) noexcept { blocked_.store(blocked, std::memory_order_relaxed); }

  /// The journal is on the disk at least this far. It tells damage from a torn write.
  [[nodiscard]] std::uint64_t synced() const noexcept;
  void set_synced(std::uint64_t sequence) noexcept;

 private:
  struct Header;
  struct Slot;
  [[nodiscard]] Slot& slot(std::uint64_t sequence) const noexcept;

  std::span<std::byte> mapping_;
  Header* header_;
  Slot* slots_;
  std::uint32_t size_;
  std::atomic<bool> blocked_{};
  alignas(64) std::mutex mutex_;
  std::atomic<std::uint64_t> last_{};
  std::atomic<std::int64_t> room_{};
};

}  // namespace linegate::store
