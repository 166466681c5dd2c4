#include "fabric/protocol/outline.hpp"

#include <fmt/format.h>

#include <charconv>

#include "fabric/protocol/dictionary.hpp"

namespace linegate::protocol {
namespace {

constexpr std::uint64_t output_max = 1ULL << 31;
constexpr std::uint64_t choices_max = 1024;

}  // namespace

bool Outline::read(std::string_view line) {
  std::string_view name = model;
  const bool sound = dictionary::Parser{line}.dictionary([&](std::string_view key, const dictionary::Item& value) {
    if (key == "model") name = value.string;
    if (key == "output") output = value.count;
    if (key == "choices") choices = value.count.value_or(1);
    if (key == "prompts") prompts = value.count.value_or(1);
    if (key == "images") images = value.count.value_or(0);
    if (key == "image-bytes") image_bytes = value.count.value_or(0);
  });
  model = std::string{name};
  return sound;
}

std::string Outline::text() const {
  std::string out = fmt::format("model=\"{}\"", model);
  const auto end = std::back_inserter(out);
  if (output) fmt::format_to(end, ", output={}", *output);
  if (choices != 1) fmt::format_to(end, ", choices={}", choices);
  if (prompts != 1) fmt::format_to(end, ", prompts={}", prompts);
  if (images != 0) fmt::format_to(end, ", images={}, image-bytes={}", images, image_bytes);
  return out;
}

bool Outline::is_possible(std::uint64_t bytes) const noexcept {
  const bool limit_is_real = !output || (*output >= 1 && *output <= output_max);
  return !model.empty() && model.size() <= model_bytes_max && limit_is_real && choices >= 1 && choices <= choices_max &&
         prompts >= 1 && prompts <= bytes && images <= bytes && image_bytes <= (images > 0 ? bytes : 0);
}

std::string Outline::model_name() const {
  std::string name;
  for (std::size_t at = 0; at < model.size(); ++at) {
    const char* digits = model.data() + at + 1;
    unsigned char letter = model[at];
    if (unsigned char spelt = 0;
        letter == '%' && at + 2 < model.size() && std::from_chars(digits, digits + 2, spelt, 16).ptr == digits + 2) {
      letter = spelt;
      at += 2;
    }
    name += static_cast<char>(letter);
  }
  return name;
}

}  // namespace linegate::protocol
