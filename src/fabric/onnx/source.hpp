#pragma once

#include <filesystem>
#include <string>

#include "fabric/classify/tokenizer.hpp"

/// The files of a model, which is named by its Hugging Face repository or by a folder.
namespace linegate::onnx {

constexpr std::size_t file_bytes_max = 1 << 30;

/// A folder is known by its whole path, so that a pack finds it from anywhere.
[[nodiscard]] std::string full_name(const std::string& name);

/// The first of `choices` that the model has. A file in the cache comes before any download.
[[nodiscard]] Expected<std::filesystem::path> file_of(const std::string& model,
                                                      std::initializer_list<std::string_view> choices);

[[nodiscard]] Expected<classify::Tokenizer> tokenizer_of(const std::string& model);

}  // namespace linegate::onnx
