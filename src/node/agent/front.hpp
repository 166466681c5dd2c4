#pragma once

#include "fabric/relay/attempt.hpp"
#include "node/agent/node.hpp"

namespace linegate::node {

/// The requests that gates relay to a node's engines. Only /healthz needs no key.
class Front final : public http::Handler {
 public:
  Front(Node& node, Worker& worker);

  loop::Task<> handle(http::Exchange& exchange) override;
  loop::Task<> refuse(http::Exchange& exchange, const http::BadRequest& bad) override;

  /// The gate has held its client to its own limits, and closes the connection when it gives up.
  static constexpr Duration patience = 24h;
  static constexpr http::ClientLimits limits{.head_bytes_max = 2 << 20, .body_bytes_max = 4ULL << 30, .idle = patience};

 private:
  using Served = Expected<void, dialect::Error>;

  loop::Task<Served> dispatch(http::Exchange& exchange);
  loop::Task<Served> serve_prompt(http::Exchange& exchange, Engine& engine, const dialect::EndpointFacts& endpoint);
  loop::Task<Served> serve_page(http::Exchange& exchange, Engine& engine, std::string_view path);
  loop::Task<Served> pass_on(http::Exchange& exchange, const Engine& engine, relay::Target target,
                             const relay::Call& call);

  Node& node_;
  Worker& worker_;
  std::string key_;
};

/// Reads a request's whole body into `block`, which has its length, with no copy where the CPU can address that.
loop::Task<Expected<void, http::BadRequest>> receive(http::Exchange& exchange, Block block,
                                                     Instant deadline = Instant::max());

[[nodiscard]] dialect::Error stopping();

}  // namespace linegate::node
