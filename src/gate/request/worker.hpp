#pragma once

#include <memory>

#include "common/http/client.hpp"
#include "gate/batch/catalog.hpp"
#include "gate/request/escalation.hpp"
#include "gate/request/line_a.hpp"
#include "gate/request/paced_sink.hpp"
#include "gate/request/salt.hpp"
#include "gate/request/snapshot.hpp"
#include "gate/request/steer.hpp"
#include "gate/responses/owners.hpp"
#include "gate/spool/spool.hpp"

namespace linegate::telemetry {
class Recorder;
class Telemetry;
}  // namespace linegate::telemetry

namespace linegate::request {

class Flows;
struct Request;
struct Worker;

/// What all loops share, and what outlives any one configuration.
struct Shared {
  std::unique_ptr<tenants::Tenants> tenants;
  std::unique_ptr<responses::Owners> owners;
  Salts salts;
  std::unique_ptr<LineA> line_a;
  std::unique_ptr<spool::Spool> spool;
  std::unique_ptr<batch::Catalog> catalog;
  seal::SigningKey pack_key;
  std::unique_ptr<Paces> paces = std::make_unique<Paces>();
  std::unique_ptr<ToolLoops> tool_loops = std::make_unique<ToolLoops>();
  std::shared_ptr<telemetry::Telemetry> telemetry;  // Its records name tenants, so it goes before they do.
  std::vector<Worker*> workers;                     // All are here before any loop runs.
  std::shared_ptr<nodes::Registry> nodes;           // Null with no nodes.
  std::shared_ptr<Flows> flows;
};

/// What the requests of one loop share. Only that loop's thread may use it.
struct Worker {
  Worker(loop::Loop& its_loop, Shared& all_share, std::shared_ptr<const Snapshot> first);

  [[nodiscard]] ledger::Now now() const noexcept { return {loop.now(), std::chrono::system_clock::now()}; }
  /// Never the same twice, and says nothing about other requests.
  [[nodiscard]] ledger::RequestId next_id() noexcept;

  loop::Loop& loop;
  Shared& shared;
  std::shared_ptr<const Snapshot> snapshot;
  http::Client client;
  spool::Disk disk{loop};
  EscalationBudget escalation;
  telemetry::Recorder& recorder;
  Request* newest = nullptr;  // The requests that exist on this loop, by way of `Request::older`.

 private:
  ledger::RequestId id_state_;
};

}  // namespace linegate::request
