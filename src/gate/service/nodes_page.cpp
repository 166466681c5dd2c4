#include "gate/service/nodes_page.hpp"

#include <fmt/ranges.h>

#include "common/base/census.hpp"
#include "fabric/dialect/json_text.hpp"
#include "gate/nodes/registry.hpp"

namespace linegate::service {

admin::Reply list_nodes(const nodes::Registry* registry) {
  std::vector<std::string> entries;
  for (const auto& node : registry ? registry->all() : std::vector<std::shared_ptr<nodes::Node>>{}) {
    const double age = seconds_of(std::chrono::steady_clock::now() - node->reported_at());
    entries.push_back(fmt::format(R"({{"name":"{}","address":{},"connected":{},"seen_seconds_ago":{:.1f},{})",
                                  node->name(), dialect::quoted(node->address().text()), node->connected(),
                                  std::max(age, 0.0), node::encode(*node->report()).substr(1)));
  }
  const BufferCensus buffers = count_buffers();
  return {200, "application/json",
          fmt::format(R"({{"data":[{}],"live_buffers":{},"live_buffer_bytes":{}}})", fmt::join(entries, ","),
                      buffers.live, buffers.live_bytes)};
}

}  // namespace linegate::service
