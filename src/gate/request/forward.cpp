#include <algorithm>

#include "fabric/dialect/patch.hpp"
#include "gate/request/phases.hpp"

namespace linegate::request {
namespace {

const relay::Target& choose_replica(const Request& request) {
  const Backend& backend = *request.destination.backend;
  const auto& replicas = backend.settings.replicas;
  if (replicas.size() == 1) return replicas.front();
  if (request.continues) {
    for (const auto& replica : replicas) {
      if (replica.origin.url.authority == request.continues->replica) return replica;
    }
  }
  return replicas[backend.state->next_replica.fetch_add(1, std::memory_order_relaxed) % replicas.size()];
}

}  // namespace

loop::Task<> forward(Request& request) {
  const Backend& backend = *request.destination.backend;
  relay::Call call{.endpoint = request.facts.endpoint,
                   .head = request.head,
                   .stream = request.facts.stream,
                   .labels = request.labels()};
  dialect::Patch patch{request.facts};
  std::array<std::string_view, dialect::Patch::pieces_max> body;
  if (!request.is_lookup) {
    if (backend.settings.model || !request.destination.by_alias) patch.set_model(backend.escaped_model);
    if (const auto limit = request.hold.added_limit()) {
      patch.limit_output(*limit, backend.settings.completion_tokens_field);
    }
    call.hides_usage = patch.ask_for_usage();
    call.body = std::span{body}.first(patch.pieces(body));
  }

  const relay::Target& target = choose_replica(request);
  const Instant began = request.worker.loop.now();
  relay::Attempt attempt{request.worker.client, request.waiter, target, call, request.sink};
  co_await attempt.run();
  co_await finish(request, attempt, target, request.worker.loop.now() - began);
}

}  // namespace linegate::request
