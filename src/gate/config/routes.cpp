#include "common/files/text.hpp"
#include "gate/config/sections.hpp"

namespace linegate::config {
namespace {

using files::Setting;

std::vector<classify::Example> read_examples(const Setting& examples) {
  std::vector<classify::Example> all;
  if (examples.is_list()) {
    for (const auto& item : examples.items()) {
      all.push_back({.text = item.text()});
      if (files::trim(all.back().text).empty()) item.fail(fmt::format("{} has an empty example", item.name()));
    }
  } else if (!examples.items().empty()) {
    auto read = classify::read_examples(examples.path(), classify::Columns::text);
    if (!read) examples.fail(fmt::format("{} must be a list in brackets or a file: {}", examples.name(), read.error()));
    all = std::move(*read);
  }
  return all;
}

}  // namespace

void read_routes(const Setting& root, Config& config) {
  root["classifier"].allow({"model", "escalate", "cpu"});
  if (const auto escalate = root["classifier"]["escalate"]) config.escalate = escalate.flag();
  if (const auto cpu = root["classifier"]["cpu"]) {
    config.escalation_cpu = cpu.number();
    if (!(cpu.number() > 0 && cpu.number() <= 4)) cpu.fail("classifier.cpu must be above 0 and at most 4 cores");
  }
  if (const auto model = root["classifier"]["model"]) {
    config.recipe.model = std::filesystem::is_directory(model.path()) ? model.path().string() : model.text();
  }

  for (const auto& entry : root["routes"].entries()) {
    entry.allow({"backend", "examples", "adapter"});
    const std::string name = read_name(entry);
    const bool is_unknown = name == "unknown";
    if (!is_unknown && classify::means_unknown(name)) {
      entry.fail(fmt::format(R"(the route for all other prompts is called "unknown"; rename "{}")", name));
    }
    config.routes.push_back({name, find_backend(config.backends, entry["backend"], fmt::format("route \"{}\"", name))});
    config.recipe.reject |= is_unknown;

    auto examples = read_examples(entry["examples"]);
    if (examples.empty() && !is_unknown) {
      entry.fail(fmt::format(R"(route "{}" has no examples; add "examples: [a typical prompt, another]")", name));
    }
    for (auto& example : examples) {
      example.label = name;
      config.recipe.examples.push_back(std::move(example));
    }
  }
}

}  // namespace linegate::config
