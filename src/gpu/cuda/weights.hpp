#pragma once

#include <vector>

#include "gpu/cuda/product.hpp"

namespace linegate::gpu {

/// A model on the current device, in half precision.
class Weights {
 public:
  struct Layer {
    Linear projection;  // Queries, keys and values at once.
    Linear mixing;
    Norm mixing_norm;
    Linear widening;
    Linear narrowing;
    Norm narrowing_norm;
  };

  /// Refuses a model whose shapes the kernels do not take, or whose tensors do not fit each other.
  Weights(const Model& model, cudaStream_t stream);

  unsigned width;
  unsigned widest = 0;  // The most numbers for each token that a layer keeps beside its states.
  std::size_t word_count = 0;
  std::size_t position_count = 0;
  const __half* words = nullptr;
  const __half* positions = nullptr;  // With the first token type added.
  Norm embedding_norm{};
  std::vector<Layer> layers;

 private:
  std::vector<Resident> tensors_;
};

}  // namespace linegate::gpu
