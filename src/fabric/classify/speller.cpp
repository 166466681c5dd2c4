#include "fabric/classify/speller.hpp"

#include <algorithm>
#include <bit>

namespace linegate::classify {
namespace {

// Shorter words have too many neighbours.
constexpr std::size_t letters_min = 5;
constexpr std::size_t letters_max = 15;
constexpr TokenId tokens_max = 1 << 16;

bool is_spellable(std::string_view word) noexcept {
  return word.size() >= letters_min - 1 && word.size() <= letters_max &&
         std::ranges::all_of(word, [](char letter) { return letter >= 'a' && letter <= 'z'; });
}

/// Calls `visit(slot, check, place)` for the whole word, with place 0, and for it less each letter but the first.
template <class Visit>
void each_deletion(std::string_view word, Visit visit) {
  constexpr std::uint64_t radix = 0x9E3779B97F4A7C15;
  const auto emit = [&](std::uint64_t hash, std::size_t place) {
    hash = (hash ^ hash >> 32) * radix;
    visit(static_cast<std::size_t>(hash >> 40), static_cast<std::uint32_t>(hash >> 28 & 0xFFF) | 1, place);
  };
  // The hash is the sum of letter * radix^place, so moving the gap along by one changes one term.
  std::uint64_t hash = 0;
  for (std::size_t i = word.size() - 1; i > 0; --i) hash = hash * radix + word[i];
  emit(hash * radix + word[0], 0);
  std::uint64_t power = 1;
  for (std::size_t place = 1; place < word.size(); ++place, power *= radix) {
    hash += (word[place - 1] - word[place]) * power;
    emit(hash, place);
  }
}

}  // namespace

Speller::Speller(const Tokenizer& tokenizer) {
  std::vector<TokenId> words;
  std::size_t keys = 1;
  for (TokenId token = 0; token < std::min<std::size_t>(tokenizer.size(), tokens_max); ++token) {
    const auto word = tokenizer.spelling(token);
    if (word.size() < letters_min || !is_spellable(word)) continue;
    words.push_back(token);
    keys += word.size();
  }
  entries_.resize(std::bit_ceil(2 * keys));
  const std::size_t mask = entries_.size() - 1;
  for (const TokenId token : words) {
    each_deletion(tokenizer.spelling(token), [&](std::size_t slot, std::uint32_t check, std::size_t place) {
      while (entries_[slot & mask].check != 0) ++slot;
      entries_[slot & mask] = {token & 0xFFFF, static_cast<std::uint32_t>(place) & 0xF, check & 0xFFF};
    });
  }
}

std::optional<TokenId> Speller::correct(std::string_view word) const noexcept {
  if (!is_spellable(word)) return {};
  const std::size_t mask = entries_.size() - 1;
  TokenId best = tokens_max;
  each_deletion(word, [&](std::size_t slot, std::uint32_t check, std::size_t place) {
    for (; entries_[slot & mask].check != 0; ++slot) {
      const Entry entry = entries_[slot & mask];
      if (entry.check != check) continue;
      // Deletions from both words are one slip only where they are at the same place or side by side.
      const bool one_slip = place == 0 || entry.deleted == 0 || (place + 1 - entry.deleted) <= 2;
      if (one_slip) best = std::min<TokenId>(best, entry.token);
    }
  });
  return best < tokens_max ? std::optional{best} : std::nullopt;
}

}  // namespace linegate::classify
