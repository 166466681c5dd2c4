#pragma once

#include <functional>
#include <span>
#include <string>

#include "fabric/classify/tokenizer.hpp"
#include "gpu/device.hpp"

namespace linegate::node {

/// A sentence model, loaded on the CPU or on a card.
struct Embedder {
  classify::Tokenizer tokenizer;
  std::size_t dimensions = 0;
  std::size_t length_max = 0;  // In tokens, with the opening and the closing one.
  /// A batch takes no further sequence once it has this many tokens.
  std::size_t batch_tokens = 1;
  std::size_t batch_sequences = 1;
  /// As `gpu::Encoder::encode`. On the CPU any number of threads may call it at once, and on a card one.
  std::function<Expected<void>(std::span<const std::uint32_t> tokens, std::span<const std::uint32_t> lengths,
                               std::span<float> means)>
      encode;
};

/// `model` is a Hugging Face repository or a folder, with an ONNX export in 32-bit floats.
[[nodiscard]] Expected<Embedder> load_on_cpu(const std::string& model);

/// `model` has safetensors. `take` gives the workspace, in memory of that device, or null.
[[nodiscard]] Expected<Embedder> load_on_card(const std::string& model, gpu::Device& device,
                                              const std::function<char*(std::uint64_t bytes)>& take);

}  // namespace linegate::node
