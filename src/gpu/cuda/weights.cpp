#include "gpu/cuda/weights.hpp"

#include <algorithm>

namespace linegate::gpu {
namespace {

void require(bool condition, const char* what) {
  if (!condition) throw Failure{std::string{"the GPU's encoder needs "} + what};
}

std::vector<float> joined(std::initializer_list<std::span<const float>> parts) {
  std::vector<float> all;
  for (const auto part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace

Weights::Weights(const Model& model, cudaStream_t stream) : width(model.width) {
  require(width > 0 && width % 64 == 0 && width <= Model::width_max,
          "a hidden size that is a multiple of 64, up to 1024");
  require(model.heads == width / Model::head_width, "attention heads of 32 numbers, as the MiniLM family has");

  const auto upload = [&](std::span<const float> values, std::size_t count) {
    require(count > 0 && values.size() == count, "tensors whose sizes agree with the model's configuration");
    std::vector<__half> halves(count);
    std::ranges::transform(values, halves.begin(), [](float value) { return __float2half(value); });
    char* tensor = tensors_.emplace_back(make_resident(count * sizeof(__half))).get();
    copy(tensor, halves.data(), count * sizeof(__half), stream);
    finish(stream);
    return reinterpret_cast<const __half*>(tensor);
  };
  const auto norm = [&](const Model::Affine& affine) {
    return Norm{upload(affine.weight, width), upload(affine.bias, width), model.norm_epsilon};
  };
  const auto linear = [&](const Model::Affine& affine, unsigned inputs, unsigned outputs) {
    return Linear{upload(affine.weight, std::size_t{inputs} * outputs), upload(affine.bias, outputs), inputs, outputs};
  };

  word_count = model.words.size() / width;
  words = upload(model.words, word_count * width);
  require(model.token_types.size() >= width, "a token type");
  auto typed = joined({model.positions});
  for (std::size_t i = 0; i < typed.size(); ++i) typed[i] += model.token_types[i % width];
  position_count = typed.size() / width;
  positions = upload(typed, position_count * width);
  embedding_norm = norm(model.embedding_norm);

  widest = 4 * width;
  for (const Model::Layer& layer : model.layers) {
    const auto inner = static_cast<unsigned>(layer.widening.bias.size());
    require(inner % 8 == 0, "an intermediate size that is a multiple of 8");
    widest = std::max(widest, inner);
    const auto weight = joined({layer.query.weight, layer.key.weight, layer.value.weight});
    const auto bias = joined({layer.query.bias, layer.key.bias, layer.value.bias});
    layers.push_back({.projection = linear({weight, bias}, width, 3 * width),
                      .mixing = linear(layer.mixing, width, width),
                      .mixing_norm = norm(layer.mixing_norm),
                      .widening = linear(layer.widening, width, inner),
                      .narrowing = linear(layer.narrowing, inner, width),
                      .narrowing_norm = norm(layer.narrowing_norm)});
  }
}

}  // namespace linegate::gpu
