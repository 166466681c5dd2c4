#pragma once

#include <memory>

#include "gate/nodes/registry.hpp"
#include "gate/request/worker.hpp"
#include "node/run/run.hpp"

namespace linegate::service {

/// The gate's registry of nodes, and the node inside it. With neither configured, it does nothing.
class NodeSide {
 public:
  NodeSide() = default;
  NodeSide(const NodeSide&) = delete;
  ~NodeSide();

  /// Sets `shared.nodes`, to which handlers can then be added.
  [[nodiscard]] Expected<void> open(const config::Config& config, request::Shared& shared);
  /// Returns once the gate's own engines are warm, and other nodes have had a moment to come back. False if a signal
  /// to stop came first. From then on, `Signals::changed` tells of a change in the nodes.
  [[nodiscard]] Expected<bool> start(const config::Config& config, const serving::Signals& signals);
  /// After the gate's requests have ended.
  void stop(const serving::Signals& signals, int signal);

 private:
  std::shared_ptr<nodes::Registry> registry_;
  std::unique_ptr<node::Running> own_;
};

}  // namespace linegate::service
