#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/expected.hpp"
#include "fabric/classify/encoder.hpp"
#include "fabric/classify/piece_index.hpp"
#include "fabric/classify/scratch.hpp"

namespace linegate::classify {

/// What a model does to letters before it looks them up.
struct Folding {
  bool lower_case = true;
  bool strip_accents = true;
};

/// A word of more letters is one unknown token, as in BERT.
constexpr std::size_t word_letters_max = 100;
using Pieces = Scratch<TokenId, word_letters_max>;

/// Cuts a text into folded words as BERT does: each punctuation mark and Chinese character is a word of its own.
class Words {
 public:
  Words(std::string_view text, Folding folding) noexcept : text_(text), folding_(folding) {}
  Words(const Words&) = delete;
  Words& operator=(const Words&) = delete;
  ~Words() { scrub(word_.data(), used_); }

  /// Empty at the end. Valid until the next call. A word that is too long is cut off one letter past the limit.
  [[nodiscard]] std::string_view next() noexcept;

 private:
  bool take_unicode(std::size_t& size, std::size_t& letters) noexcept;

  std::string_view text_;
  Folding folding_;
  std::size_t used_ = 0;
  std::array<char, 4 * (word_letters_max + 1)> word_;
};

/// WordPiece. Text such as "[SEP]" is plain text: a prompt cannot hold special tokens.
class Tokenizer {
 public:
  Tokenizer() = default;
  /// `vocabulary` is a vocab.txt: a token on each line, with ## before those that continue a word.
  [[nodiscard]] static Expected<Tokenizer> make(std::string vocabulary, Folding folding);

  /// Replaces `pieces` with those of a word from `Words`.
  void split(std::string_view word, Pieces& pieces) const noexcept;
  /// For text that is no secret.
  [[nodiscard]] std::vector<TokenId> tokens_of(std::string_view text) const;

  [[nodiscard]] std::size_t size() const noexcept { return starts_.size() - 1; }
  [[nodiscard]] std::string_view spelling(TokenId token) const noexcept;
  [[nodiscard]] const std::string& vocabulary() const noexcept { return vocabulary_; }
  [[nodiscard]] Folding folding() const noexcept { return folding_; }
  /// [CLS] and [SEP].
  [[nodiscard]] TokenId opening() const noexcept { return opening_; }
  [[nodiscard]] TokenId closing() const noexcept { return closing_; }

 private:
  std::string vocabulary_;
  std::vector<std::uint32_t> starts_{0};
  Folding folding_;
  PieceIndex index_;
  TokenId unknown_ = 0;
  TokenId opening_ = 0;
  TokenId closing_ = 0;
};

}  // namespace linegate::classify
