#include "fabric/classify/topics.hpp"

#include <algorithm>

#include "fabric/classify/parallel.hpp"
#include "fabric/classify/vectors.hpp"

namespace linegate::classify {
namespace {

constexpr std::size_t topic_words = 96;
constexpr std::size_t word_bytes_min = 4;
// The mean cosine between two examples of a subject such as medicine, and of one request such as "freeze my card".
constexpr float broad_cosine = 0.3F;
constexpr float narrow_cosine = 0.42F;

/// The whole words of the vocabulary, each with its row at unit length.
struct Dictionary {
  std::vector<TokenId> words;
  std::vector<float> rows;
  std::size_t width;

  explicit Dictionary(const Lexicon& lexicon) : width(lexicon.width) {
    for (TokenId token = 0; token < lexicon.tokenizer.size(); ++token) {
      const auto word = lexicon.tokenizer.spelling(token);
      if (word.size() < word_bytes_min || (word[0] >= ' ' && word[0] < 'A') || word[0] == '[') continue;
      words.push_back(token);
      const auto row = std::span{lexicon.table}.subspan(token * width, width);
      rows.insert(rows.end(), row.begin(), row.end());
      normalise(std::span{rows}.last(width));
    }
  }

  [[nodiscard]] std::vector<TokenId> nearest(std::span<const float> meaning, std::size_t count) const {
    std::vector<std::pair<float, TokenId>> ranked(words.size());
    for (std::size_t i = 0; i < words.size(); ++i) {
      ranked[i] = {-dot(meaning, std::span{rows}.subspan(i * width, width)), words[i]};
    }
    std::vector<TokenId> chosen(count);
    std::ranges::partial_sort(ranked, ranked.begin() + static_cast<std::ptrdiff_t>(count));
    for (std::size_t i = 0; i < count; ++i) chosen[i] = ranked[i].second;
    return chosen;
  }
};

/// The mean of what the encoder makes of each word alone.
Expected<std::vector<float>> mean_embedding(const std::vector<TokenId>& words, const Tokenizer& tokenizer,
                                            const Encoder& encoder) {
  std::vector<TokenId> tokens;
  for (const TokenId word : words) tokens.insert(tokens.end(), {tokenizer.opening(), word, tokenizer.closing()});
  std::vector<float> mean(encoder.dimensions());
  std::vector<float> each(words.size() * mean.size());
  return encoder.encode(tokens, each).map([&] {
    for (std::size_t i = 0; i < words.size(); ++i) {
      add_scaled(mean, std::span{each}.subspan(i * mean.size(), mean.size()), 1 / static_cast<float>(words.size()));
    }
    return mean;
  });
}

/// Sums each class's samples, and tells its breadth from the length of the sum.
std::vector<Topic> sums_of(const PackData& pack, const Samples& samples) {
  std::vector<Topic> topics(pack.classes, {.meaning = std::vector<float>(pack.lexicon->width),
                                           .embedding = std::vector<float>(pack.lexicon->centre.size())});
  std::vector<float> counts(pack.classes);
  for (const Sample* sample : samples) {
    add_scaled(topics[sample->of_class].meaning, sample->meaning, 1);
    add_scaled(topics[sample->of_class].embedding, sample->embedding, 1);
    ++counts[sample->of_class];
  }
  for (std::size_t i = 0; i < pack.labels.size(); ++i) {
    const float pairs = counts[i] * (counts[i] - 1);
    const float cosine = pairs > 0 ? (dot(topics[i].embedding, topics[i].embedding) - counts[i]) / pairs : 0;
    const float breadth = std::clamp((narrow_cosine - cosine) / (narrow_cosine - broad_cosine), 0.0F, 1.0F);
    topics[i].breadth = counts[i] > 0 ? breadth : 0;
  }
  return topics;
}

}  // namespace

Expected<std::vector<Topic>> topics_of(const PackData& pack, const Samples& samples, const Encoder& encoder) {
  const Lexicon& lexicon = *pack.lexicon;
  const Dictionary dictionary{lexicon};
  // In a small vocabulary, so many words would cover several subjects.
  const std::size_t count = std::min(topic_words, dictionary.words.size() / 20 + 1);
  if (dictionary.words.empty()) return failure("{}: its vocabulary has no words", lexicon.model);
  std::vector<TokenId> assorted(2 * count);
  for (std::size_t i = 0; i < assorted.size(); ++i) {
    assorted[i] = dictionary.words[i * dictionary.words.size() / assorted.size()];
  }
  const auto any_word = mean_embedding(assorted, lexicon.tokenizer, encoder);
  if (!any_word) return unexpected(any_word.error());

  auto topics = sums_of(pack, samples);
  const auto find = [&](std::size_t i) -> Expected<void> {
    Topic& topic = topics[i];
    if (topic.breadth == 0) return {};
    const auto words = dictionary.nearest(topic.meaning, count);
    std::ranges::fill(topic.meaning, 0);
    for (const TokenId word : words) {
      for (std::size_t j = 0; j < lexicon.width; ++j) topic.meaning[j] += lexicon.table[word * lexicon.width + j];
    }
    normalise(topic.meaning);
    return mean_embedding(words, lexicon.tokenizer, encoder).map([&](std::vector<float> mean) {
      add_scaled(mean, *any_word, -1);
      normalise(mean);
      topic.embedding = std::move(mean);
    });
  };
  return in_parallel(topics.size(), find).map([&] { return std::move(topics); });
}

}  // namespace linegate::classify
