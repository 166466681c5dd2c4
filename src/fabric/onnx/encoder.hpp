#pragma once

#include <filesystem>
#include <memory>

#include "common/base/expected.hpp"
#include "fabric/classify/encoder.hpp"

namespace linegate::onnx {

/// A BERT-style model on the CPU. Each call runs on its caller's thread alone.
[[nodiscard]] Expected<std::shared_ptr<const classify::Encoder>> load_encoder(const std::filesystem::path& file);

}  // namespace linegate::onnx
