#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/expected.hpp"
#include "fabric/classify/encoder.hpp"
#include "fabric/classify/examples.hpp"
#include "fabric/classify/pack.hpp"
#include "fabric/classify/train.hpp"

namespace linegate::onnx {

/// A model is named by its Hugging Face repository or by a folder. It is downloaded when first needed.
constexpr std::string_view default_model = "Xenova/all-MiniLM-L6-v2";

struct PackRecipe {
  std::vector<classify::Example> examples;
  /// Whether a prompt that resembles no label is `unknown`. Examples labelled `unknown` switch it on.
  bool reject = false;
  std::string model{default_model};
};

/// Trains a pack on every core, which takes seconds.
[[nodiscard]] Expected<classify::Pack> build_pack(const PackRecipe& recipe);
/// `build_pack`, kept in the user's cache folder: the same recipe again takes milliseconds.
[[nodiscard]] Expected<classify::Pack> cached_pack(const PackRecipe& recipe);

/// The second tier of `pack`. Packs with the same `model()` can share it.
[[nodiscard]] Expected<std::shared_ptr<const classify::Encoder>> open_encoder(const classify::Pack& pack);

/// Downloads the model and distils its token table, unless the cache has them.
[[nodiscard]] Expected<classify::Model> open_model(const std::string& name);

}  // namespace linegate::onnx
