#include "fabric/protocol/stamp.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "fabric/protocol/dictionary.hpp"

namespace linegate::protocol {
namespace {

using namespace dictionary;

constexpr std::array<std::string_view, 5> modality_names{"text", "image", "audio", "document", "mixed"};

std::optional<Modality> modality_named(std::string_view name) noexcept {
  const auto found = std::ranges::find(modality_names, name);
  if (found == modality_names.end()) return {};
  return static_cast<Modality>(found - modality_names.begin());
}

}  // namespace

std::string_view name_of(Modality modality) noexcept { return modality_names[static_cast<std::size_t>(modality)]; }

bool Stamp::read(std::string_view line) noexcept {
  return Parser{line}.dictionary([this](std::string_view key, const Item& value) {
    if (key == "domain") domain = value.string;
    if (key == "modality") modality = modality_named(value.token);
    if (key == "bytes") bytes = value.count;
    if (key == "memory") memory = value.count;
    if (key == "pack") pack = value.string;
    if (key == "template") template_id = value.string;
  });
}

std::string Stamp::text() const {
  fmt::memory_buffer out;
  const auto end = std::back_inserter(out);
  if (!domain.empty()) fmt::format_to(end, "domain=\"{}\", ", domain);
  if (modality) fmt::format_to(end, "modality={}, ", name_of(*modality));
  if (bytes) fmt::format_to(end, "bytes={}, ", std::min(*bytes, integer_max));
  if (memory) fmt::format_to(end, "memory={}, ", std::min(*memory, integer_max));
  if (!pack.empty()) fmt::format_to(end, "pack=\"{}\", ", pack);
  if (!template_id.empty()) fmt::format_to(end, "template=\"{}\", ", template_id);
  return {out.data(), out.size() - std::min<std::size_t>(out.size(), 2)};
}

std::string domain_of(std::string_view route) {
  std::string domain;
  for (const unsigned char letter : route) {
    const bool plain = (classes[letter] & unescaped) != 0 && letter != '%';
    domain += plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02x}", letter);
  }
  return domain;
}

}  // namespace linegate::protocol
