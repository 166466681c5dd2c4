#include <algorithm>

#include "common/files/suggest.hpp"
#include "gate/config/sections.hpp"
#include "gate/nodes/settings.hpp"

namespace linegate::config {
namespace {

using files::Setting;

template <class Named>
const Named& find_named(const std::vector<Named>& all, const Setting& name, std::string_view lacks) {
  const auto found = std::ranges::find(all, name.text(), &Named::name);
  if (found != all.end()) return *found;
  std::vector<std::string_view> names;
  names.reserve(all.size());
  for (const auto& one : all) names.push_back(one.name);
  name.fail(fmt::format("{} \"{}\"{}", lacks, name.text(), files::suggest(name.text(), names)));
}

/// Null where nodes on other hosts may have it, as nothing can be known of those yet.
const node::EngineSettings* own_engine(const Setting& root, const Config& config, const Backend& backend) {
  if (config.nodes->listen) return nullptr;
  return &find_named(config.nodes->own->engines, root["backends"][backend.name]["engine"], "the node has no engine");
}

void check_adapter(const Setting& root, const Config& config, const Backend& backend, const Setting& adapter) {
  if (backend.engine.empty()) {
    adapter.fail(fmt::format(R"(an adapter needs a backend with an "engine", and "{}" has a URL)", backend.name));
  }
  if (const auto* engine = own_engine(root, config, backend)) {
    find_named(engine->adapters, adapter, fmt::format("engine \"{}\" has no adapter", engine->name));
  }
}

}  // namespace

void read_nodes(const Setting& root, Config& config) {
  if (auto settings = nodes::read_settings(root))
    config.nodes = std::make_shared<nodes::Settings>(std::move(*settings));
  for (const Backend& backend : config.backends) {
    if (backend.engine.empty()) continue;
    const Setting entry = root["backends"][backend.name];
    if (!config.nodes) {
      entry["engine"].fail(R"(an engine runs on a node; add "node:" to run one here, or "nodes:" for other hosts)");
    }
    if (const auto* engine = own_engine(root, config, backend); engine && engine->line != name_of(backend.line)) {
      entry["line"].fail(fmt::format(R"(engine "{}" belongs to Line {}, so a backend of Line {} cannot use it)",
                                     engine->name, engine->line, name_of(backend.line)));
    }
  }
  for (Route& route : config.routes) {
    const Setting adapter = root["routes"][route.name]["adapter"];
    if (!adapter) continue;
    route.adapter = node::checked_name(adapter, adapter.text());
    check_adapter(root, config, config.backends[route.backend], adapter);
  }
  for (const auto& tenant : root["tenants"].entries()) {
    for (const auto& adapter : tenant["adapters"].entries()) {
      const auto route = std::ranges::find(config.routes, adapter.key(), &Route::name);
      const auto backend = route != config.routes.end()
                               ? config.backends.begin() + route->backend
                               : std::ranges::find(config.backends, adapter.key(), &Backend::name);
      if (backend == config.backends.end())
        adapter.fail(R"(an adapter is for one route or backend, and not for "auto")");
      check_adapter(root, config, *backend, adapter);
    }
  }
}

}  // namespace linegate::config
