#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fabric/classify/encoder.hpp"

namespace linegate::classify {

/// Finds tokens by a 64-bit hash of their spelling. Between two prompts a server's caches go cold, so this costs a
/// whole word one load, which the processor need not wait for; a trie would wait at every letter.
class PieceIndex {
 public:
  static constexpr std::size_t tokens_max = (1 << 20) - 1;

  struct Match {
    TokenId token = 0;
    /// 0 if there is none.
    std::size_t bytes = 0;
  };

  PieceIndex() = default;
  /// Of two equal spellings, the later is found.
  explicit PieceIndex(const std::vector<std::string_view>& spellings);

  /// The token spelt `lead` and then all of `text`.
  [[nodiscard]] Match whole(std::string_view lead, std::string_view text) const noexcept {
    const std::uint64_t hash = hash_of(text, hash_of(lead));
    const std::uint64_t entry = entries_[slot_of(hash)];
    return entry == 0 ? Match{} : Match{static_cast<TokenId>((entry & tokens_max) - 1), text.size()};
  }

  /// The token spelt `lead` and then as much as can be of the start of `text`.
  [[nodiscard]] Match longest(std::string_view lead, std::string_view text) const noexcept {
    for (;;) {
      std::size_t bytes = 0;
      std::uint64_t hash = hash_of(lead);
      for (std::size_t at = 0; at < text.size(); ++at) {
        hash = extended(hash, text[at]);
        const unsigned hint = hints_[hash >> hint_shift_] >> (hash >> hint_bits_at & 6);
        if ((hint & begins_token) == 0) break;
        bytes = std::max(bytes, (at + 1) * (hint & is_token));
      }
      if (bytes == 0) return {};
      if (const Match match = whole(lead, text.substr(0, bytes)); match.bytes > 0) return match;
      text = text.substr(0, bytes - 1);
    }
  }

 private:
  static constexpr unsigned is_token = 1;
  static constexpr unsigned begins_token = 2;
  static constexpr unsigned hint_bits_at = 32;

  static constexpr std::uint64_t extended(std::uint64_t hash, char byte) noexcept {
    return (hash + static_cast<unsigned char>(byte) + 1) * 0x9E3779B97F4A7C15;
  }
  static constexpr std::uint64_t hash_of(std::string_view text, std::uint64_t hash = 0) noexcept {
    for (const char byte : text) hash = extended(hash, byte);
    return hash;
  }
  /// The slot that holds `hash`, or the free one that would.
  [[nodiscard]] std::size_t slot_of(std::uint64_t hash) const noexcept {
    std::size_t slot = hash >> entry_shift_;
    while (entries_[slot] != 0 && (entries_[slot] ^ checked(hash)) > tokens_max)
      slot = (slot + 1) & (entries_.size() - 1);
    return slot;
  }
  /// The top bits chose the slot, so the check is made of the others.
  static constexpr std::uint64_t checked(std::uint64_t hash) noexcept {
    return hash << 16 & ~std::uint64_t{tokens_max};
  }

  /// A check above one more than the token, or 0.
  std::vector<std::uint64_t> entries_;
  /// Two bits for each hash, small enough to stay in the cache. A set bit may be wrong; a clear one is not.
  std::vector<std::uint8_t> hints_;
  int entry_shift_ = 0;
  int hint_shift_ = 0;
};

}  // namespace linegate::classify
