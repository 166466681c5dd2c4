#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "common/loop/waiter.hpp"

namespace linegate::spool {

enum class Direction : std::uint8_t { read, write };

/// All of `bytes`, to or from a place in a file.
struct Transfer {
  Direction direction;
  int file;
  std::span<char> bytes;
  std::uint64_t offset;
};

/// Waits for the disk. Returns 0 or an errno, which is ENODATA for a read past the end.
[[nodiscard]] int run_blocking(Transfer transfer) noexcept;

/// One loop's way to a disk: io_uring, or other threads where that is forbidden. The loop never waits.
class Disk {
 public:
  explicit Disk(loop::Loop& loop);
  /// No transfer may be running.
  ~Disk();

  /// As `run_blocking`. Cancelling the waiter does not cut it short.
  loop::Task<int> run(loop::Waiter& waiter, Transfer transfer);

 private:
  struct Ring;

  loop::Loop& loop_;
  std::unique_ptr<Ring> ring_;  // Made on first use, by the loop's own thread.
};

}  // namespace linegate::spool
