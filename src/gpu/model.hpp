#pragma once

#include <span>
#include <vector>

namespace linegate::gpu {

/// A BERT-style encoder of the MiniLM family, as views of its tensors in PyTorch's order: a row for each output.
struct Model {
  struct Affine {
    std::span<const float> weight;
    std::span<const float> bias;
  };
  struct Layer {
    Affine query, key, value, mixing, mixing_norm, widening, narrowing, narrowing_norm;
  };
  static constexpr unsigned head_width = 32;
  static constexpr unsigned width_max = 1024;

  unsigned width = 0;
  unsigned heads = 0;
  float norm_epsilon = 0;
  std::span<const float> words, positions, token_types;
  Affine embedding_norm;
  std::vector<Layer> layers;
};

}  // namespace linegate::gpu
