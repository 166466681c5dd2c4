#include <algorithm>

#include "fabric/dialect/json_text.hpp"
#include "fabric/translate/translation.hpp"
#include "fabric/watchdog/content.hpp"
#include "gate/request/outbound.hpp"
#include "gate/request/phases.hpp"

namespace linegate::request {
namespace {

namespace errors = dialect::errors;

/// Tenants share a backend's key, so only the gate can tell whose a stored response is.
loop::Task<Passed> find_stored(Request& request) {
  Expected<std::optional<responses::Owner>> owner;
  co_await request.waiter.beside(
      [&] { owner = request.worker.shared.owners->find(request.agent->tenant().id(), request.facts.stored_ids); });
  if (!owner) co_return refusal(errors::overloaded, "The record of stored responses cannot be read.");
  if (!*owner && !request.is_lookup && std::ranges::any_of(request.facts.stored_ids, translate::is_translated_id)) {
    co_return refusal(errors::invalid_request,
                      R"(That response was translated, and so not stored; send the whole conversation in "input".)");
  }
  if (!*owner) co_return refusal(errors::not_found, "No stored response or item has that id.");
  request.continues = std::move(*owner);
  co_return {};
}

Expected<Destination, dialect::Error> where_stored(const Request& request) {
  for (const auto& backend : request.snapshot->backends()) {
    if (backend.settings.name == request.continues->backend) return Destination{&backend};
  }
  return refusal(errors::not_found, "The backend that stored that response is no longer in use.");
}

loop::Task<Destination> by_meaning(Request& request) {
  const Snapshot& snapshot = *request.snapshot;
  request.trail.reason = reasons::by_default;
  if (!snapshot.classifier() || !request.facts.turn(0)) co_return snapshot.by_default();
  const Classifier& classifier = *snapshot.classifier();
  auto [back, answer] = *watchdog::subject_of(classifier.pack, request.facts);
  request.trail.reason = answer.sure ? reasons::fast_tier : reasons::fast_tier_unsure;

  EscalationBudget& budget = request.worker.escalation;
  budget.count_request(request.worker.loop.now(), snapshot.config().escalation_cpu);
  if (!answer.sure && classifier.encoder && budget.reserve()) {
    Buffer storage;
    const std::string_view text = watchdog::text_to_label(*request.facts.turn(back), storage);
    Duration took{};
    co_await request.waiter.beside([&] {
      const Instant began = std::chrono::steady_clock::now();
      answer = classifier.pack.label_fully(text, *classifier.encoder).value_or(answer);
      took = std::chrono::steady_clock::now() - began;
    });
    budget.settle(took);
    request.trail.reason = reasons::second_tier;
  }
  request.trail.passage.score = answer.score;
  co_return snapshot.of_label(answer.label);
}

/// By all but the prompt's meaning. A destination with no backend leaves the choice to that.
Expected<Destination, dialect::Error> choose(const Request& request) {
  if (request.is_lookup) return where_stored(request);
  Buffer storage;
  const std::string_view name = dialect::unescaped(request.facts.model, storage);
  const auto named = name == config::automatic ? std::nullopt : request.snapshot->find(name);
  if (!named && name != config::automatic) {
    return unexpected(dialect::Error{errors::model_not_found, "No such model; /v1/models lists those that you can use.",
                                     request.facts.model});
  }
  if (!request.agent->may_use_model(named && named->by_alias ? named->backend->settings.name : name)) {
    return refusal(errors::not_allowed, "This key may not use that model; /v1/models lists those that it can.");
  }
  if (named) return *named;
  if (request.continues) return where_stored(request);
  if (request.facts.endpoint == dialect::Endpoint::embeddings && request.snapshot->spreads()) {
    return refusal(errors::invalid_request, "Embeddings from different models cannot be compared, so name a model.");
  }
  return request.stamped;
}

std::string_view reason_for(const Request& request, const Destination& chosen) noexcept {
  if (request.is_lookup) return reasons::stored_response;
  if (request.facts.model != config::automatic) return chosen.route ? reasons::named_route : reasons::named_backend;
  return request.continues ? reasons::stored_response : reasons::stamp;
}

}  // namespace

loop::Task<Passed> label(Request& request) {
  if (!request.facts.stored_ids.empty()) {
    if (auto found = co_await find_stored(request); !found) co_return found;
  }
  auto chosen = choose(request);
  if (!chosen) co_return unexpected(std::move(chosen.error()));
  if (chosen->backend) request.trail.reason = reason_for(request, *chosen);
  if (!chosen->backend) *chosen = co_await by_meaning(request);

  const config::Backend& backend = chosen->backend->settings;
  if (!request.agent->may_use(backend.line)) co_return needs_line(backend.line);
  request.destination = *chosen;
  co_return check_api(request);
}

}  // namespace linegate::request
