#include <Eigen/Eigenvalues>
#include <algorithm>
#include <array>

#include "fabric/classify/kernels.hpp"
#include "fabric/classify/lexicon.hpp"
#include "fabric/classify/parallel.hpp"
#include "fabric/classify/vectors.hpp"

namespace linegate::classify {
namespace {

/// A column for each token.
using Matrix = Eigen::MatrixXf;
using Vector = Eigen::VectorXf;

constexpr Eigen::Index batch_tokens = 64;
constexpr float salience_max = 1.2F;
constexpr float whitening_power = -0.25F;
constexpr float clipped_share = 1e-4F;
// Some models put all texts in a narrow cone. Where the mean cosine is lower, the mean of a few texts is mostly noise.
constexpr float crowded_cosine = 0.3F;

/// What the encoder makes of each token between `before` and `after`.
Expected<Matrix> encode_each(const Tokenizer& tokenizer, const Encoder& encoder, const std::vector<TokenId>& before,
                             const std::vector<TokenId>& after) {
  Matrix means(encoder.dimensions(), tokenizer.size());
  const auto encode_batch = [&](std::size_t batch) {
    const auto first = static_cast<Eigen::Index>(batch) * batch_tokens;
    const auto count = std::min(batch_tokens, means.cols() - first);
    std::vector<TokenId> tokens;
    for (auto token = first; token < first + count; ++token) {
      tokens.insert(tokens.end(), before.begin(), before.end());
      tokens.push_back(token);
      tokens.insert(tokens.end(), after.begin(), after.end());
    }
    return encoder.encode(tokens, {&means(0, first), static_cast<std::size_t>(count * means.rows())});
  };
  return in_parallel((means.cols() + batch_tokens - 1) / batch_tokens, encode_batch).map([&] {
    return std::move(means);
  });
}

/// What each token adds to the sum of the hidden states of two unrelated words, when it stands between them.
Expected<Matrix> shifts_of(const Tokenizer& tokenizer, const Encoder& encoder) {
  auto before = tokenizer.tokens_of("river");
  before.insert(before.begin(), tokenizer.opening());
  auto after = tokenizer.tokens_of("schedule");
  after.push_back(tokenizer.closing());
  auto both = before;
  both.insert(both.end(), after.begin(), after.end());

  Vector without(encoder.dimensions());
  return encoder.encode(both, {without.data(), encoder.dimensions()})
      .and_then([&] { return encode_each(tokenizer, encoder, before, after); })
      .map([&](Matrix&& with) {
        with *= 1 + 1 / static_cast<float>(both.size());
        with.colwise() -= without;
        return std::move(with);
      });
}

bool is_special(std::string_view token) { return token.size() > 2 && token.starts_with('[') && token.ends_with(']'); }

/// Roughly how often each token occurs. A vocabulary lists the alphabet, then longer tokens with the commonest first.
Vector frequencies_of(const Tokenizer& tokenizer) {
  constexpr std::string_view common_characters = ".,?'-ai";
  constexpr float of_common_character = 0.15F;
  Vector frequencies = Vector::Zero(static_cast<Eigen::Index>(tokenizer.size()));
  float rank = 4;
  for (TokenId token = 0; token < tokenizer.size(); ++token) {
    const auto text = tokenizer.spelling(token);
    if (std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }) > 1) {
      frequencies[token] = is_special(text) ? 0 : 1 / ++rank;
    } else if (text.size() == 1 && common_characters.find(text) != std::string_view::npos) {
      frequencies[token] = of_common_character;
    }
  }
  return frequencies;
}

float quantile_of(Vector values, float share) {
  const auto place = static_cast<Eigen::Index>(share * static_cast<float>(values.size() - 1));
  std::nth_element(values.begin(), values.begin() + place, values.end());
  return values[place];
}

void centre_and_normalise(Matrix& columns) {
  const Vector mean = columns.rowwise().mean();
  for (auto column : columns.colwise()) (column -= mean).normalize();
}

/// Each token's direction, from how it reads alone and in company, at a length that tells how much it matters.
Matrix token_vectors(const Tokenizer& tokenizer, Matrix alone, Matrix shifts, Eigen::Index width) {
  Vector weights = shifts.colwise().norm();
  weights = (weights / quantile_of(weights, 0.5F)).cwiseMin(salience_max).cwiseAbs2();
  for (TokenId token = 0; token < tokenizer.size(); ++token) {
    if (is_special(tokenizer.spelling(token))) weights[token] = 0;
  }
  centre_and_normalise(alone);
  centre_and_normalise(shifts);
  Matrix& vectors = alone += shifts;
  for (auto column : vectors.colwise()) column.normalize();

  // Centred and partly whitened as running text would weigh them, or all long texts would point the same way.
  const Vector frequencies = frequencies_of(tokenizer);
  const Vector in_text = frequencies.cwiseProduct(weights);
  const Vector mean = vectors * in_text / in_text.sum();
  for (Eigen::Index token = 0; token < vectors.cols(); ++token) {
    vectors.col(token) = (vectors.col(token) - mean) * weights[token];
    shifts.col(token) = vectors.col(token) * frequencies[token];
  }
  const Eigen::SelfAdjointEigenSolver<Matrix> axes{Matrix{shifts * vectors.transpose()}};
  const Vector variances = axes.eigenvalues().tail(width);
  Matrix projection = axes.eigenvectors().rightCols(width).transpose();
  for (Eigen::Index axis = 0; axis < width; ++axis) {
    projection.row(axis) *= std::pow(variances[axis] + variances.mean() / 10, whitening_power);
  }
  return projection * vectors;
}

Aligned<std::int8_t> quantised(const Matrix& vectors) {
  const float scale = 127 / quantile_of(vectors.cwiseAbs().reshaped(), 1 - clipped_share);
  Aligned<std::int8_t> table(vectors.size());
  std::transform(vectors.data(), vectors.data() + vectors.size(), table.begin(), [&](float value) {
    return static_cast<std::int8_t>(std::clamp(std::lround(value * scale), -127L, 127L));
  });
  return table;
}

Expected<void> find_centre(Lexicon& lexicon, const Encoder& encoder) {
  constexpr std::array unrelated{"Where can I park near the stadium?",
                                 "The soup needs more salt.",
                                 "Explain how volcanoes form.",
                                 "my laptop will not turn on",
                                 "Write a letter to the mayor.",
                                 "Who painted this portrait?",
                                 "Prices rose again last month.",
                                 "How long do elephants live?",
                                 "Cancel my train ticket, please.",
                                 "She has had a headache all week.",
                                 "What is seven times nine?",
                                 "The jury could not agree.",
                                 "play some quiet jazz",
                                 "Is it going to snow in Oslo?",
                                 "Our team lost the final.",
                                 "Teach me to knit a scarf.",
                                 "Why did the empire collapse?",
                                 "Sort these files by date.",
                                 "I am sorry that I shouted.",
                                 "Which verbs are irregular in French?",
                                 "The roof leaks when it rains.",
                                 "How far away is Jupiter?",
                                 "We need to hire two drivers.",
                                 "Tell the children a story."};
  std::vector<float> mean(encoder.dimensions());
  lexicon.centre = mean;
  for (const char* text : unrelated) {
    Embedding embedding;
    if (auto embedded = lexicon.embed({text, {}}, encoder, embedding); !embedded) return embedded;
    add_scaled(mean, embedding.all(), 1.0F / unrelated.size());
  }
  if (dot(mean, mean) > crowded_cosine) lexicon.centre = mean;
  return {};
}

}  // namespace

Expected<Lexicon> distil(std::string model, Tokenizer tokenizer, const Encoder& encoder) {
  if (encoder.dimensions() < row_alignment || encoder.dimensions() > encoder_dimensions_max) {
    return failure("{}: its vectors have {} dimensions; use a model with {} to {}", model, encoder.dimensions(),
                   row_alignment, encoder_dimensions_max);
  }
  auto alone = encode_each(tokenizer, encoder, {tokenizer.opening()}, {tokenizer.closing()});
  if (!alone) return unexpected(alone.error());
  auto shifts = shifts_of(tokenizer, encoder);
  if (!shifts) return unexpected(shifts.error());

  Lexicon lexicon{.model = std::move(model)};
  lexicon.width = std::min(table_width_max, encoder.dimensions() / row_alignment * row_alignment);
  lexicon.table = quantised(token_vectors(tokenizer, std::move(*alone), std::move(*shifts), lexicon.width));
  lexicon.speller = Speller{tokenizer};
  lexicon.tokenizer = std::move(tokenizer);
  return find_centre(lexicon, encoder).and_then([&] { return lexicon.fingerprint_of(encoder); }).map([&](auto print) {
    lexicon.fingerprint = std::move(print);
    return std::move(lexicon);
  });
}

}  // namespace linegate::classify
