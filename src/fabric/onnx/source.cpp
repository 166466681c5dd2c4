#include "fabric/onnx/source.hpp"

#include <nlohmann/json.hpp>

#include "common/files/file.hpp"
#include "common/hub/fetch.hpp"

namespace linegate::onnx {

namespace fs = std::filesystem;

std::string full_name(const std::string& name) {
  std::error_code unreadable;
  return fs::is_directory(name, unreadable) ? fs::canonical(name, unreadable).string() : name;
}

Expected<fs::path> file_of(const std::string& model, std::initializer_list<std::string_view> choices) {
  const bool local = model.starts_with('/') || model.starts_with('.');
  for (const auto choice : choices) {
    auto path = local ? fs::path{model} / choice : hub::cached_path(model, choice);
    if (std::error_code unreadable; fs::exists(path, unreadable)) return path;
  }
  std::string why = "check the folder's name";
  for (const auto choice : local ? decltype(choices){} : choices) {
    auto fetched = hub::fetch(model, choice);
    if (fetched) return *fetched;
    if (!fetched.error().absent) return unexpected(fetched.error().message);
    why = fetched.error().message;
  }
  return failure("the model {} has no {}; it must be {} with a WordPiece vocabulary ({})", model, *choices.begin(),
                 choices.begin()->ends_with(".safetensors") ? "in safetensors" : "an ONNX export", why);
}

Expected<classify::Tokenizer> tokenizer_of(const std::string& model) {
  const auto read = [&](std::string_view name) {
    return file_of(model, {name}).and_then([](const fs::path& path) { return files::read_file(path, file_bytes_max); });
  };
  auto vocabulary = read("vocab.txt");
  if (!vocabulary) return unexpected(vocabulary.error());
  const auto settings = read("tokenizer_config.json");
  if (!settings) return unexpected(settings.error());
  const auto json = nlohmann::json::parse(*settings, nullptr, false);
  if (!json.is_object()) return failure("{}: its tokenizer_config.json is not a JSON object", model);
  const auto flag = [&](const char* name, bool otherwise) {
    return json.contains(name) && json[name].is_boolean() ? json[name].get<bool>() : otherwise;
  };
  const bool lower_case = flag("do_lower_case", true);
  return classify::Tokenizer::make(std::move(*vocabulary), {lower_case, flag("strip_accents", lower_case)})
      .map_error([&](const std::string& why) { return fmt::format("{}: {}", model, why); });
}

}  // namespace linegate::onnx
