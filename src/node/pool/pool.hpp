#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "common/base/buffer.hpp"
#include "common/base/expected.hpp"
#include "common/loop/quota.hpp"
#include "node/pool/memory.hpp"

namespace linegate::node {

class Pool;

/// A view of payload memory, good until its reservation goes or is purged.
class Block {
 public:
  Block(Memory& memory, char* address, std::uint64_t size) noexcept
      : memory_(&memory), address_(address), size_(size) {}

  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  /// As the device knows it.
  [[nodiscard]] char* address() const noexcept { return address_; }
  /// Empty if the CPU cannot address it. `Buffer::padding` bytes can be read after it.
  [[nodiscard]] std::span<char> host() const noexcept { return {address_, memory_->is_host() ? size_ : 0}; }

  void write(std::uint64_t at, std::string_view bytes) const;
  /// The bytes where they lie if the CPU can address them, and otherwise copied to `storage`.
  [[nodiscard]] std::string_view read(std::uint64_t at, std::uint64_t bytes, Buffer& storage) const;

 private:
  Memory* memory_;
  char* address_;
  std::uint64_t size_;
};

/// A part of the pool's ceiling, and the payload memory taken from it. When it goes, that memory is scrubbed, and only
/// then is the room given to others. One thread uses it at a time, and it must not outlive its pool.
class Reservation {
 public:
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation other) noexcept;
  ~Reservation();

  [[nodiscard]] std::uint64_t bytes() const noexcept { return share_.amount(); }

  /// Nothing if the blocks' footprints would come to more than was reserved, or the device refuses.
  [[nodiscard]] std::optional<Block> take(std::uint64_t bytes);
  /// Scrubs and frees every block now. The room stays reserved.
  void purge() noexcept;

 private:
  friend class Pool;
  Reservation(Pool& pool, std::uint64_t tenant, loop::Quota::Share share);

  Pool* pool_;
  std::uint64_t tenant_;
  loop::Quota::Share share_;
  std::vector<Block> blocks_;
};

/// Where payloads live, under a hard ceiling. Any thread may call.
class Pool {
 public:
  static constexpr std::uint64_t ceiling_usual = 50ULL << 30;

  /// The ceiling is at most what the device has.
  Pool(std::unique_ptr<Memory> memory, std::uint64_t ceiling);

  [[nodiscard]] Memory& memory() const noexcept { return *memory_; }
  [[nodiscard]] std::uint64_t ceiling() const noexcept { return ceiling_; }

  struct Need {
    std::uint64_t payload_bytes = 0;  // To be taken as one block.
    std::uint64_t working_bytes = 0;  // Cut down to what the ceiling leaves, so that the request runs alone.
  };
  enum class Refusal : std::uint8_t { too_large, no_room };

  /// Waits for room. The tenant that holds least goes first. `no_room` comes at the deadline or on cancellation.
  loop::Task<Expected<Reservation, Refusal>> reserve(loop::Waiter& waiter, std::uint64_t tenant, Need need,
                                                     Instant deadline);

  /// Compares the measured use with the ceiling. Above it the breaker opens, and nothing is granted until a later
  /// check finds it within. Each `take` checks; call it now and then as well.
  void check();

  struct Status {
    std::uint64_t reserved = 0;
    std::uint64_t used = 0;
    std::uint64_t waiting = 0;
    bool breaker_open = false;
    std::uint64_t live_blocks = 0;
    std::uint64_t scrubbed_bytes = 0;
  };
  [[nodiscard]] Status status() const;

  struct Leave {
    std::uint64_t tenant;
    std::list<Instant>::iterator entry;
    void operator()(Pool* pool) const noexcept;
  };
  /// Counts a request in its tenant's holdings. That begins before it has room, since the start of a body comes with
  /// its head.
  using Visit = std::unique_ptr<Pool, Leave>;
  [[nodiscard]] Visit visit(std::uint64_t tenant);

  /// What one tenant has on the node, and has had.
  struct Holdings {
    std::uint64_t visits = 0;
    std::optional<Instant> oldest;  // When the oldest of those began.
    std::uint64_t live_blocks = 0;
    std::uint64_t scrubbed_bytes = 0;
  };
  [[nodiscard]] Holdings holdings(std::uint64_t tenant) const;

 private:
  friend class Reservation;
  struct Account {
    std::list<Instant> visits;  // Oldest first.
    std::uint64_t live_blocks = 0;
    std::uint64_t scrubbed_bytes = 0;
  };

  std::unique_ptr<Memory> memory_;
  std::uint64_t ceiling_;
  loop::Quota quota_;
  std::mutex check_mutex_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, Account> accounts_;
};

}  // namespace linegate::node
