#include "gate/nodes/settings.hpp"

namespace linegate::nodes {

std::optional<Settings> read_settings(const files::Setting& root) {
  if (!root["nodes"] && !root["node"]) return {};
  Settings settings{.root = root};
  if (const auto nodes = root["nodes"]) {
    nodes.allow({"listen", "tls", "key", "ca"});
    settings.listen = serving::read_listen(nodes, 8082);
    settings.key = serving::read_shared_key(nodes["key"]);
    settings.trust = serving::read_trust(nodes["ca"]);
  }
  if (root["node"]) settings.own = node::read_settings(root["node"], node::Use::in_gate);
  return settings;
}

std::string_view changed_section(const Settings* old, const Settings* wanted) {
  const files::Setting absent;
  for (const std::string_view name : {"node", "nodes"}) {
    if (!node::is_same(old ? old->root[name] : absent, wanted ? wanted->root[name] : absent)) return name;
  }
  return {};
}

}  // namespace linegate::nodes
