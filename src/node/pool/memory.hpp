#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace linegate::node {

/// What lies behind a pool. An address is the device's own, and the CPU may use it only if `is_host`.
/// Any thread may call.
class Memory {
 public:
  virtual ~Memory() = default;

  /// Such as "host".
  [[nodiscard]] virtual std::string_view kind() const noexcept = 0;
  [[nodiscard]] virtual bool is_host() const noexcept = 0;
  /// All that the device has.
  [[nodiscard]] virtual std::uint64_t capacity() const = 0;
  /// What is held of the device now, with whatever is kept for reuse. Other programs' memory does not count.
  [[nodiscard]] virtual std::uint64_t used() const = 0;
  /// What an allocation of this size takes.
  [[nodiscard]] virtual std::uint64_t footprint(std::uint64_t bytes) const noexcept = 0;

  /// Memory that holds nothing of an earlier owner's, with `Buffer::padding` readable bytes after it. What was kept for
  /// reuse is let go as far as is needed to keep `used` within `ceiling`. Null if the device refuses.
  [[nodiscard]] virtual char* allocate(std::uint64_t bytes, std::uint64_t ceiling) = 0;
  /// Overwrites it with 0xAA and then 0x00, and takes it back. `bytes` is what was asked of `allocate`.
  virtual void scrub_and_free(char* address, std::uint64_t bytes) noexcept = 0;
  /// Lets go of all that was kept for reuse.
  virtual void trim() noexcept = 0;

  virtual void write(char* address, std::string_view bytes) = 0;
  virtual void read(const char* address, std::span<char> into) const = 0;
};

/// Pages of this machine, kept out of core dumps. Its capacity is the machine's, or its cgroup's limit.
[[nodiscard]] std::unique_ptr<Memory> host_memory();

}  // namespace linegate::node
