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

void append_quoted(Buffer& out, std::string_view text) {
  out.append("\"");
  dialect::append_escaped(out, text);
  out.append("\"");
}

}  // namespace

// The wordings and the answer come from prompts and replies, so they pass through no string.
void append_json(Buffer& out, const Spec& spec) {
  out.append(R"({"ask":[)");
  for (const auto& ask : spec.ask) {
    if (&ask != &spec.ask.front()) out.append(",");
    append_quoted(out, ask.view());
  }
  out.append(R"(],"answer":)");
  spec.withheld ? out.append("null") : append_quoted(out, spec.answer.view());
  if (spec.context != plain_context) out.append(fmt::format(R"(,"context":"{}")", hex_of(spec.context)));
  if (spec.checked.empty()) return out.append("}");
  std::vector<std::string> items;
  items.reserve(spec.checked.size());
  for (const auto& [traits, values, divides] : spec.checked) {
    items.push_back(
        fmt::format(R"({{"traits":"{}","values":{},"divides":{}}})", hex_of(traits), json_of_hashes(values), divides));
  }
  out.append(fmt::format(R"(,"checked":[{}],"combinations":{},"lines":{},"pinned":{}}})", fmt::join(items, ","),
                         json_of_hashes(spec.combinations), spec.lines, spec.pinned));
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

Buffer Bundle::json() const {
  Buffer json;
  json.append(fmt::format(R"({{"format":"{}","version":{},"max_age_s":{},"audit":{},"sets":[)", format_name, version,
                          seconds_of(max_age), audit));
  for (const auto& set : sets) {
    json.append(json.view().back() == '[' ? "[" : ",[");
    for (const auto& each : set->all()) {
      const Spec& spec = each->spec();
      if (json.view().back() != '[') json.append(",\n");
      each->reads_table() ? append_json(json, {.ask = spec.ask, .context = spec.context, .withheld = true})
                          : append_json(json, spec);
    }
    json.append("]");
  }
  json.append("]}\n");
  return json;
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
