#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "fabric/classify/tokenizer.hpp"

namespace linegate::classify {

/// Finds the word of the vocabulary that a typing slip was meant to be: a letter left out, added, changed or swapped
/// with its neighbour. It indexes every word with each one letter deleted, so a search is one look-up a letter.
class Speller {
 public:
  Speller() = default;
  explicit Speller(const Tokenizer& tokenizer);

  /// The commonest such word that starts with the same letter. It compares hashes, so about one search in 500 errs.
  [[nodiscard]] std::optional<TokenId> correct(std::string_view word) const noexcept;

 private:
  struct Entry {
    std::uint32_t token : 16;
    std::uint32_t deleted : 4;  // The place of the missing letter, or 0.
    std::uint32_t check : 12;   // 0 in a free entry.
  };
  std::vector<Entry> entries_;
};

}  // namespace linegate::classify
