#include "fabric/templates/bundle.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "fabric/dialect/json_text.hpp"

namespace linegate::templates {
namespace {

constexpr std::string_view format_name = "linegate-templates";
constexpr double max_age_s_max = 1e9;

std::string json_of_hashes(const std::optional<std::vector<std::uint64_t>>& hashes) {
  return hashes ? fmt::format("\"{}\"", hex_of(*hashes)) : "null";
}

std::optional<std::vector<std::uint64_t>> hashes_from(const Json& json) {
  if (!json) return {};
  auto hashes = json.hashes();
  std::ranges::sort(hashes);
  return hashes;
}

}  // namespace

std::string json_of(const Spec& spec) {
  std::vector<std::string> items;
  items.reserve(spec.ask.size());
  for (const auto& ask : spec.ask) items.push_back(dialect::quoted(ask.view()));
  std::string json = fmt::format(R"({{"ask":[{}],"answer":{})", fmt::join(items, ","),
                                 spec.withheld ? "null" : dialect::quoted(spec.answer.view()));
  if (spec.context != plain_context) json += fmt::format(R"(,"context":"{}")", hex_of(spec.context));
  if (spec.checked.empty()) return json + '}';
  items.clear();
  for (const auto& [traits, values, divides] : spec.checked) {
    items.push_back(
        fmt::format(R"({{"traits":"{}","values":{},"divides":{}}})", hex_of(traits), json_of_hashes(values), divides));
  }
  return json + fmt::format(R"(,"checked":[{}],"combinations":{},"lines":{},"pinned":{}}})", fmt::join(items, ","),
                            json_of_hashes(spec.combinations), spec.lines, spec.pinned);
}

Spec spec_from(const Json& json) {
  Spec spec{
      .withheld = !json["answer"], .combinations = hashes_from(json["combinations"]), .pinned = json["pinned"].flag()};
  for (const auto& ask : json["ask"].items()) spec.ask.emplace_back(ask.text());
  if (!spec.withheld) spec.answer = json["answer"].text();
  if (json["context"]) spec.context = json["context"].hash();
  for (const auto& slot : json["checked"].items()) {
    spec.checked.push_back({slot["traits"].hash(), hashes_from(slot["values"]), slot["divides"].flag()});
  }
  if (json["lines"]) spec.lines = static_cast<std::uint8_t>(std::clamp(json["lines"].number(), 0.0, 255.0));
  return spec;
}

std::string Bundle::json() const {
  std::string json = fmt::format(R"({{"format":"{}","version":{},"max_age_s":{},"audit":{},"sets":[)", format_name,
                                 version, seconds_of(max_age), audit);
  for (const auto& set : sets) {
    json += json.back() == '[' ? "[" : ",[";
    for (const auto& each : set->all()) {
      const Spec& spec = each->spec();
      if (json.back() != '[') json += ",\n";
      json +=
          each->reads_table() ? json_of({.ask = spec.ask, .context = spec.context, .withheld = true}) : json_of(spec);
    }
    json += ']';
  }
  return json + "]}\n";
}

Expected<Bundle> Bundle::parse(std::string_view text) try {
  const auto json = Json::parse(text);
  if (!json || !(*json)["format"].is_text() || (*json)["format"].text() != format_name) {
    return failure("this is not a bundle of templates");
  }
  if (const double found = (*json)["version"].number(); found != version) {
    return failure("the templates have format version {}, and this program reads version {}; update it", found,
                   version);
  }
  const std::chrono::duration<double> max_age{std::clamp((*json)["max_age_s"].number(), 0.0, max_age_s_max)};
  Bundle bundle{.max_age = std::chrono::duration_cast<Duration>(max_age), .audit = (*json)["audit"].number()};
  for (const auto& set : (*json)["sets"].items()) {
    std::vector<std::shared_ptr<const Template>> all;
    for (const auto& each : set.items()) {
      auto compiled = Template::compile(spec_from(each));
      if (!compiled) return failure("a template is damaged: {}", compiled.error());
      all.push_back(std::move(*compiled));
    }
    bundle.sets.push_back(std::make_shared<Set>(std::move(all)));
  }
  return bundle;
} catch (const BadJson& bad) {
  return failure("the templates are damaged: {}", bad.what());
}

Bundle::Match Bundle::answer(const Question& question, Buffer& out) const {
  for (const auto& set : sets) {
    if (const auto* source = set->answer(question, out)) return {source->get(), !(*source)->spec().withheld};
  }
  return {};
}

}  // namespace linegate::templates
