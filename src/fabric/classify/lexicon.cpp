#include "fabric/classify/lexicon.hpp"

#include <algorithm>
#include <utility>

#include "fabric/classify/kernels.hpp"
#include "fabric/classify/vectors.hpp"

namespace linegate::classify {
namespace {

constexpr std::size_t corrections_max = 6;
// A longer text has words enough to outvote its slips.
constexpr std::size_t corrected_bytes_max = 200;
constexpr std::size_t stem_bytes = 4;

constexpr std::size_t encoded_head_tokens = 48;
constexpr std::size_t encoded_tokens_max = 128;
constexpr std::size_t excerpt_tokens_max = 512;
constexpr float same_model_cosine_min = 0.95F;

constexpr std::uint32_t mixed(std::uint64_t value) noexcept {
  return static_cast<std::uint32_t>(((value ^ value >> 32) * 0x9E3779B97F4A7C15) >> 32);
}

constexpr std::uint64_t hashed(std::string_view bytes, std::uint64_t hash) noexcept {
  for (const char byte : bytes) hash = hash * 131 + static_cast<unsigned char>(byte);
  return hash;
}

/// Tells repeats apart by a bit for each hash. It mistakes about one item in a hundred of a long text for a repeat.
class Seen {
 public:
  ~Seen() { scrub(bits_.data(), sizeof(bits_)); }

  bool is_new(std::uint32_t hash) noexcept {
    std::uint64_t& word = bits_[hash >> 24];
    const std::uint64_t bit = std::uint64_t{1} << (hash >> 18 & 63);
    return (std::exchange(word, word | bit) & bit) == 0;
  }

 private:
  std::array<std::uint64_t, 256> bits_{};
};

/// Calls `visit(word, pieces, correction)` for each word. The correction is a word that it may be a slip for.
template <class Visit>
void each_word(const Lexicon& lexicon, const Excerpt& excerpt, Visit visit) {
  Pieces pieces;
  std::size_t corrections = excerpt.head.size() + excerpt.tail.size() > corrected_bytes_max ? corrections_max : 0;
  for (const auto part : {excerpt.head, excerpt.tail}) {
    Words words{part, lexicon.tokenizer.folding()};
    for (auto word = words.next(); !word.empty(); word = words.next()) {
      lexicon.tokenizer.split(word, pieces);
      const bool suspect = pieces.size() > 1 && ++corrections <= corrections_max;
      visit(word, pieces.all(), suspect ? lexicon.speller.correct(word) : std::nullopt);
    }
  }
}

}  // namespace

void Lexicon::read(const Excerpt& excerpt, Reading& reading) const noexcept {
  Scratch<TokenId, tokens_read_max> tokens;
  Seen seen;
  const auto add_token = [&](TokenId token) {
    for (std::size_t at = 0; at < width; at += cache_line_bytes)
      __builtin_prefetch(&table[std::size_t{token} * width + at]);
    tokens.push(token, seen.is_new(mixed(token)));
  };
  const auto add_gram = [&](std::uint32_t gram) { reading.grams.push(gram, seen.is_new(gram)); };
  std::uint64_t previous = 0;
  each_word(*this, excerpt, [&](auto word, auto pieces, auto correction) {
    for (const TokenId piece : pieces) add_token(piece);
    // The pieces stay, since a rare word can look like a slip.
    if (correction) {
      add_token(*correction);
      word = tokenizer.spelling(*correction);
    }
    const std::uint64_t stem = hashed(word.substr(0, stem_bytes), 1);
    const std::uint32_t whole = mixed(hashed(word.substr(std::min(word.size(), stem_bytes)), ~stem));
    add_gram(mixed(stem));
    add_gram(whole);
    add_gram(mixed(previous << 31 ^ whole));
    previous = whole;
    ++reading.words;
  });
  add_gram(mixed(previous << 31));

  reading.meaning.resize(width);
  sum_rows(table.data(), tokens.all(), reading.meaning.all());
  shrink(reading.meaning.all(), element_max);
  std::int32_t squared = 0;
  multiply(reading.meaning.all().data(), reading.meaning.all(), {&squared, 1});
  reading.length = std::max(1, whole_root(squared));
}

Expected<void> Lexicon::embed(const Excerpt& excerpt, const Encoder& encoder, Embedding& embedding) const {
  if (encoder.dimensions() != centre.size()) return failure("the encoder is not the model {}", model);
  Scratch<TokenId, excerpt_tokens_max> tokens;
  tokens.push(tokenizer.opening());
  each_word(*this, excerpt, [&](auto, auto pieces, auto correction) {
    for (const TokenId piece : pieces) tokens.push(piece);
    if (correction) tokens.push(*correction);
  });
  tokens.push(tokenizer.closing());
  if (tokens.size() > encoded_tokens_max) {
    std::ranges::copy(tokens.all().last(encoded_tokens_max - encoded_head_tokens), &tokens[encoded_head_tokens]);
    tokens.resize(encoded_tokens_max);
  }

  embedding.resize(centre.size());
  return encoder.encode(tokens.all(), embedding.all()).map([&] {
    normalise(embedding.all());
    add_scaled(embedding.all(), centre, -1);
    normalise(embedding.all());
  });
}

Expected<std::vector<float>> Lexicon::fingerprint_of(const Encoder& encoder) const {
  Embedding embedding;
  return embed({"Which line should carry this request?", {}}, encoder, embedding).map([&] {
    return std::vector<float>{embedding.all().begin(), embedding.all().end()};
  });
}

bool Lexicon::came_from(const Encoder& encoder) const {
  const auto theirs = fingerprint_of(encoder);
  return theirs && dot(*theirs, fingerprint) > same_model_cosine_min;
}

}  // namespace linegate::classify
