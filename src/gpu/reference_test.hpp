#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <numbers>
#include <numeric>
#include <random>

#include "gpu/model.hpp"

namespace linegate::gpu {

/// A small model with random weights, large enough that attention is far from uniform.
class RandomModel {
 public:
  static constexpr unsigned words = 50;

  explicit RandomModel(unsigned width, unsigned layers) {
    model = {.width = width, .heads = width / Model::head_width, .norm_epsilon = 1e-12F};
    model.words = tensor(words * width, 0, 1);
    model.positions = tensor(512 * width, 0, 1);
    model.token_types = tensor(2 * width, 0, 1);
    const auto norm = [&] { return Model::Affine{tensor(width, 1, 0.2F), tensor(width, 0, 0.2F)}; };
    const auto linear = [&](unsigned inputs, unsigned outputs) {
      return Model::Affine{tensor(inputs * outputs, 0, 1.7F / std::sqrt(static_cast<float>(inputs))),
                           tensor(outputs, 0, 0.3F)};
    };
    model.embedding_norm = norm();
    for (unsigned i = 0; i < layers; ++i) {
      model.layers.push_back({linear(width, width), linear(width, width), linear(width, width), linear(width, width),
                              norm(), linear(width, 2 * width), linear(2 * width, width), norm()});
    }
  }

  Model model;

 private:
  std::span<const float> tensor(std::size_t size, float mean, float deviation) {
    std::normal_distribution<float> normal{mean, deviation};
    auto& values = tensors_.emplace_back(size);
    std::ranges::generate(values, [&] { return normal(random_); });
    return values;
  }

  std::mt19937 random_{1};
  std::deque<std::vector<float>> tensors_;
};

/// BERT as its paper has it, in 32-bit floats, with the exact GELU.
namespace reference {

using Row = std::vector<float>;

inline Row linear(const Model::Affine& layer, const Row& input) {
  Row out(layer.bias.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    out[i] = std::inner_product(input.begin(), input.end(), &layer.weight[i * input.size()], layer.bias[i]);
  }
  return out;
}

inline Row add_and_norm(Row row, const float* added, const Model::Affine& norm) {
  const auto size = static_cast<float>(row.size());
  for (float& value : row) value += *added++;
  const float mean = std::reduce(row.begin(), row.end()) / size;
  for (float& value : row) value -= mean;
  const float deviation = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0F) / size);
  for (std::size_t i = 0; i < row.size(); ++i) row[i] = row[i] / deviation * norm.weight[i] + norm.bias[i];
  return row;
}

inline Row attend(const Row& query, const std::vector<Row>& keys, const std::vector<Row>& values) {
  Row out(query.size());
  for (std::size_t head = 0; head < out.size(); head += Model::head_width) {
    Row weights;
    for (const Row& key : keys) {
      const float score = std::inner_product(&query[head], &query[head] + Model::head_width, &key[head], 0.0F);
      weights.push_back(std::exp(score / std::sqrt(float{Model::head_width})));
    }
    const float total = std::reduce(weights.begin(), weights.end());
    for (std::size_t j = 0; j < keys.size(); ++j) {
      for (std::size_t i = head; i < head + Model::head_width; ++i) out[i] += weights[j] / total * values[j][i];
    }
  }
  return out;
}

inline Row mean_of(const Model& model, std::span<const std::uint32_t> tokens) {
  std::vector<Row> states;
  for (const std::uint32_t token : tokens) {
    Row row(model.width);
    for (unsigned i = 0; i < model.width; ++i) row[i] = model.words[token * model.width + i] + model.token_types[i];
    states.push_back(add_and_norm(row, &model.positions[states.size() * model.width], model.embedding_norm));
  }
  for (const Model::Layer& layer : model.layers) {
    std::vector<Row> keys;
    std::vector<Row> values;
    for (const Row& state : states) {
      keys.push_back(linear(layer.key, state));
      values.push_back(linear(layer.value, state));
    }
    for (Row& state : states) {
      state = add_and_norm(linear(layer.mixing, attend(linear(layer.query, state), keys, values)), state.data(),
                           layer.mixing_norm);
      Row wide = linear(layer.widening, state);
      for (float& value : wide) value *= (1 + std::erf(value / std::numbers::sqrt2_v<float>)) / 2;
      state = add_and_norm(linear(layer.narrowing, wide), state.data(), layer.narrowing_norm);
    }
  }
  Row mean(model.width);
  for (const Row& state : states) {
    for (unsigned i = 0; i < model.width; ++i) mean[i] += state[i] / static_cast<float>(states.size());
  }
  return mean;
}

}  // namespace reference
}  // namespace linegate::gpu
