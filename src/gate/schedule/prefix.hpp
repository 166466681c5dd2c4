#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace linegate::schedule {

/// A bit for each replica. Beyond 64 replicas some share a bit, which only makes a choice less exact.
using ReplicaSet = std::uint64_t;
constexpr ReplicaSet bit_of(std::size_t replica) noexcept { return ReplicaSet{1} << replica % 64; }

/// Fingerprints of a prompt's first 256, 384, 512, 768, ... bytes. Each samples only the bytes just before its mark,
/// so the cost grows with the logarithm of the length. None can be turned back into text.
class Prefix {
 public:
  Prefix() noexcept {}  // Leaves the marks unwritten: most requests never use them.
  /// Prompts match only under the same `seed`.
  void take(std::string_view prompt, std::uint64_t seed) noexcept;

 private:
  friend class PrefixTable;
  std::array<std::uint64_t, 26> marks_;
  std::size_t count_ = 0;
};

/// Which replicas were lately sent which prefixes. Its size is fixed: a new prefix takes an old one's place.
class PrefixTable {
 public:
  /// Those that have the longest part of this prompt, if that is enough of it to matter.
  [[nodiscard]] ReplicaSet holders(const Prefix& prefix) const noexcept;
  void add(const Prefix& prefix, std::size_t replica);
  void forget(std::size_t replica) noexcept;

 private:
  struct Entry {
    std::uint64_t mark = 0;
    ReplicaSet holders = 0;
  };
  static constexpr std::size_t entries = 1 << 17;
  std::vector<Entry> entries_;  // Empty until first used.
};

}  // namespace linegate::schedule
