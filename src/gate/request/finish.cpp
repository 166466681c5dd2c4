#include <spdlog/spdlog.h>

#include "gate/request/phases.hpp"

namespace linegate::request {
namespace {

namespace errors = dialect::errors;
using relay::Ending;

constexpr Duration failure_log_period = 10s;

/// What to charge, or nothing when the tenant got nothing and is not to blame.
std::optional<ledger::Outcome> outcome_of(const Request& request, const relay::Attempt& attempt, Duration took) {
  const relay::Result& result = attempt.result();
  if (!result.sent || request.is_lookup) return {};
  ledger::Outcome outcome{.request = request.id};
  if (result.status == 400 || result.status == 413 || result.status == 422) {
    outcome.waste.rejected = std::max<Duration>(took, 1ms);
    return outcome;
  }
  const bool served = result.ending == Ending::answered || result.ending == Ending::left || result.output_began;
  if (!served || result.status >= 300) return {};
  if (request.facts.endpoint == dialect::Endpoint::count_tokens) return outcome;

  const std::uint64_t earlier = request.continues ? request.continues->tokens : 0;
  auto usage = attempt.reply().usage(request.facts.input_tokens_likely() + earlier);
  const bool broke = attempt.reply().failed() || (result.ending != Ending::answered && result.ending != Ending::left);
  if (broke && usage.estimated && attempt.reply().output_seen() == 0) return {};
  if (const auto limit = request.hold.added_limit() ? request.hold.added_limit() : request.facts.output_limit;
      usage.estimated && limit) {
    usage.output = std::min(usage.output, *limit * request.facts.choices * request.facts.prompts);
  }
  outcome.tokens = {usage.input, usage.cached_input, usage.cache_write, usage.output};
  outcome.estimated = usage.estimated;
  outcome.waste.slow_reader = result.stalled;
  // Before a stream's first token the request may be in the backend's queue, and after its last the backend may hang.
  const bool ran = !request.facts.stream || attempt.reply().output_seen() > 0;
  if (result.ending == Ending::left && !attempt.reply().finished() && ran) {
    outcome.waste.abandoned = request.facts.stream ? std::max<Duration>(result.generating, 1ms) : took - result.stalled;
    outcome.waste.abandoned_tokens = usage.output;
  }
  return outcome;
}

loop::Task<> remember_stored(Request& request, const relay::Attempt& attempt, const Replica& replica) {
  const auto usage = attempt.reply().usage(request.facts.input_tokens_likely());
  const responses::Owner owner{request.destination.backend->settings.name, replica.name, usage.input + usage.output};
  co_await request.waiter.beside([&] {
    const auto kept = request.worker.shared.owners->keep(request.agent->tenant().id(), attempt.reply().stored_ids(),
                                                         owner, std::chrono::system_clock::now());
    if (!kept) spdlog::error("a response cannot be continued later: {}", kept.error());
  });
}

dialect::Error error_of(const Request& request, const relay::Result& result) {
  const std::string& name = request.destination.backend->settings.name;
  if (result.ending == Ending::failed) {
    return {errors::backend_failed, fmt::format("Backend \"{}\" failed: {}.", name, result.why)};
  }
  if (result.ending == Ending::timed_out) {
    return {errors::backend_timeout, fmt::format("Backend \"{}\" did not {} in time.", name,
                                                 !result.sent          ? "accept a connection"
                                                 : result.output_began ? "go on"
                                                                       : "answer")};
  }
  return stopping();
}

}  // namespace

dialect::Error stopping() { return {errors::overloaded, "The gate is stopping; send the request again.", {}, 1s}; }

void log_failure(const Request& request, const relay::Result& result, const Replica& replica) {
  const bool answered = result.ending == Ending::answered;
  if (answered ? result.status < 500 : result.ending == Ending::left || result.ending == Ending::stopped) return;
  const Backend& backend = *request.destination.backend;
  const Instant now = request.worker.loop.now();
  auto& logged = backend.state->failure_logged;
  if (Instant last = logged; now - last >= failure_log_period && logged.compare_exchange_strong(last, now)) {
    spdlog::warn("{} ({})",
                 answered ? fmt::format("Backend \"{}\" answered {}.", backend.settings.name, result.status)
                          : error_of(request, result).message,
                 replica.name);
  }
}

loop::Task<> finish(Request& request, relay::Attempt& attempt, const Replica& replica, Duration took) {
  if (const auto outcome = outcome_of(request, attempt, took); outcome && !std::exchange(request.paid, true)) {
    std::move(request.hold).settle(request.destination.backend->tariff, *outcome, request.worker.now());
  }
  request.hold = {};
  if (request.facts.endpoint == dialect::Endpoint::responses && request.facts.stores && !request.is_lookup &&
      !attempt.reply().stored_ids().empty()) {
    co_await remember_stored(request, attempt, replica);
  }

  const relay::Result& result = attempt.result();
  if (request.tool_loop != 0 && result.status == 200) {
    request.worker.shared.tool_loops->remember(request.tool_loop, *request.destination.backend);
  }
  if (result.ending == Ending::answered && request.sink.listener) request.sink.listener->hear_end(attempt);
  if (result.ending == Ending::answered) co_return co_await attempt.deliver();
  if (result.ending == Ending::left) co_return;
  const dialect::Error error = error_of(request, result);

  co_await (result.output_began ? attempt.break_off(error) : refuse(request, error));
}

}  // namespace linegate::request
