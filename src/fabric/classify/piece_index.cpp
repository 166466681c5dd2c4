#include "fabric/classify/piece_index.hpp"

#include <bit>

namespace linegate::classify {

PieceIndex::PieceIndex(const std::vector<std::string_view>& spellings)
    : entries_(std::bit_ceil(2 * spellings.size() + 2)),
      hints_(2 * entries_.size()),
      entry_shift_(64 - std::countr_zero(entries_.size())),
      hint_shift_(64 - std::countr_zero(hints_.size())) {
  const auto hint = [&](std::uint64_t hash, unsigned bit) {
    hints_[hash >> hint_shift_] |= bit << (hash >> hint_bits_at & 6);
  };
  // Earlier tokens are the commoner, so they get the slots that are tried first.
  for (std::size_t token = 0; token < spellings.size(); ++token) {
    std::uint64_t hash = 0;
    for (const char byte : spellings[token]) {
      hash = extended(hash, byte);
      hint(hash, begins_token);
    }
    hint(hash, is_token);
    entries_[slot_of(hash)] = checked(hash) | (token + 1);
  }
}

}  // namespace linegate::classify
