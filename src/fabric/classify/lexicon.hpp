#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/expected.hpp"
#include "fabric/classify/aligned.hpp"
#include "fabric/classify/excerpt.hpp"
#include "fabric/classify/scratch.hpp"
#include "fabric/classify/speller.hpp"
#include "fabric/classify/tokenizer.hpp"

namespace linegate::classify {

/// Together these keep every sum of the fast tier within its integer type.
constexpr std::size_t table_width_max = 256;
constexpr std::size_t tokens_read_max = 256;
constexpr std::size_t grams_read_max = 400;
constexpr std::int16_t element_max = 2047;
constexpr std::int8_t gram_weight_max = 80;

constexpr std::size_t encoder_dimensions_max = 2048;

/// What the fast tier takes from an excerpt.
struct Reading {
  /// The sum of its distinct tokens' rows.
  Scratch<std::int16_t, table_width_max> meaning;
  /// The length of that vector, at least 1.
  std::int32_t length = 1;
  /// Hashes of its distinct words, word pairs and words' first four letters.
  Scratch<std::uint32_t, grams_read_max> grams;
  std::size_t words = 0;
};

/// The encoder's unit vector for an excerpt.
using Embedding = Scratch<float, encoder_dimensions_max>;

/// The part of a pack that depends on the model alone.
struct Lexicon {
  std::string model;
  Tokenizer tokenizer;
  Speller speller;
  /// A row of `width` for each token: what it adds to a sentence's meaning.
  Aligned<std::int8_t> table;
  std::uint32_t width = 0;
  /// Taken from the encoder's unit vectors, so that unrelated texts have a cosine near 0.
  std::vector<float> centre;
  /// The embedding of a fixed text, by which the encoder is recognised.
  std::vector<float> fingerprint;

  /// `reading` must be new.
  void read(const Excerpt& excerpt, Reading& reading) const noexcept;
  [[nodiscard]] Expected<void> embed(const Excerpt& excerpt, const Encoder& encoder, Embedding& embedding) const;
  [[nodiscard]] Expected<std::vector<float>> fingerprint_of(const Encoder& encoder) const;
  /// Whether `encoder` is the model that the table was distilled from.
  [[nodiscard]] bool came_from(const Encoder& encoder) const;

  [[nodiscard]] static Expected<std::shared_ptr<const Lexicon>> parse(std::string_view bytes);
  [[nodiscard]] std::string bytes() const;
};

/// Makes the token table by running every token through `encoder`, on every core. This takes seconds.
[[nodiscard]] Expected<Lexicon> distil(std::string model, Tokenizer tokenizer, const Encoder& encoder);

}  // namespace linegate::classify
