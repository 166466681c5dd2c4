#include "gate/request/trail.hpp"

#include <algorithm>

#include "gate/request/counting.hpp"
#include "gate/request/request.hpp"
#include "gate/telemetry/recorder.hpp"
#include "gate/telemetry/spans.hpp"

namespace linegate::request {
namespace {

using telemetry::client_left;
using telemetry::Trace;

constexpr int status_client_left = 499;
constexpr std::size_t tracestate_bytes_max = 512;  // What the standard asks to be carried. A longer one is dropped.

constexpr std::array<std::string_view, 4> methods{"POST", "GET", "DELETE", "HEAD"};

struct Path {
  std::string_view text;  // With a * at its end, it stands for all that begin so.
  std::string_view operation;
};
constexpr std::array<Path, 18> paths{{
    {"/v1/chat/completions", "chat"},
    {"/v1/messages", "chat"},
    {"/v1/responses", "chat"},
    {"/v1/completions", "text_completion"},
    {"/v1/embeddings", "embeddings"},
    {"/v1/messages/count_tokens"},
    {"/v1/responses/*"},
    {"/v1/models"},
    {"/v1/models/*"},
    {"/v1/usage"},
    {"/v1/receipt"},
    {"/v1/templates"},
    {"/v1/pack"},
    {"/v1/flows/*"},
    {"/v1/files"},
    {"/v1/files/*"},
    {"/v1/batches"},
    {"/v1/batches/*"},
}};

Instant precise_now() noexcept { return std::chrono::steady_clock::now(); }

void join_trace(Request& request, const http::Reader& head) {
  Trail& trail = request.trail;
  std::optional<Trace> joined;
  int parents = 0;
  head.for_each_field([&](std::string_view name, std::string_view value) {
    if (same_letters(name, "traceparent")) {
      joined = ++parents == 1 ? telemetry::read_traceparent(value) : std::nullopt;
    } else if (same_letters(name, "tracestate") && !value.empty()) {
      trail.tracestate.append(trail.tracestate.empty() ? "" : ",").append(value);
    }
  });
  if (!joined || trail.tracestate.size() > tracestate_bytes_max) trail.tracestate = std::string{};

  const auto& collector = request.snapshot->config().telemetry.traces;
  if (!joined && !collector) return;
  Trace& trace = trail.passage.trace;
  if (joined) {
    trace = *joined;
  } else {
    const bool drawn = static_cast<double>(request.id.high >> 11) * 0x1p-53 < collector->sample;
    trace = {request.id.high, request.id.low, 0, drawn ? Trace::sampled : std::uint8_t{0}};
  }
  trace.exported = collector && (trace.flags & Trace::sampled) != 0;
  trail.traceparent = telemetry::write_traceparent(
      trace, trace.exported || !joined ? telemetry::client_span_of(request.id) : trace.parent);
}

telemetry::Labels labels_of(const Request& request) noexcept {
  const Trail& trail = request.trail;
  telemetry::Labels labels{.method = trail.method,
                           .path = trail.path,
                           .operation = trail.operation,
                           .reason = trail.reason,
                           .detour = trail.detour,
                           .error = trail.error,
                           .status = trail.status};
  if (!trail.operation.empty()) labels.provider = "linegate";
  if (trail.is_line_a) labels.line = "A";
  if (request.destination.route) labels.route = request.destination.route->name;
  if (request.destination.backend) {
    const config::Backend& backend = request.destination.backend->settings;
    labels.line = config::name_of(backend.line);
    labels.backend = backend.name;
    labels.model = backend.model ? *backend.model : backend.name;
    const bool anthropic = backend.speaks(dialect::Endpoint::messages) &&
                           (request.facts.endpoint == dialect::Endpoint::messages || backend.dialects.size() == 1);
    labels.provider = anthropic ? "anthropic" : "openai";
  }
  return labels;
}

}  // namespace

void note_path(Trail& trail, std::string_view asked) noexcept {
  const auto* known = std::ranges::find_if(paths, [&](const Path& path) {
    const auto text = path.text.substr(3);
    return text.ends_with('*') ? asked.starts_with(text.substr(0, text.size() - 1)) : asked == text;
  });
  if (known == paths.end()) return;
  trail.path = known->text;
  trail.operation = known->operation;
}

bool is_observed(const config::Config& config) noexcept {
  return config.admin || config.telemetry.access_log || config.telemetry.traces;
}

void open_trail(Request& request) noexcept {
  request.trail.is_open = is_observed(request.snapshot->config());
  if (!request.trail.is_open) return;
  request.trail.passage.began = precise_now();
  request.worker.recorder.in_flight += 1;
}

void drop_trail(Request& request) noexcept {
  if (std::exchange(request.trail.is_open, false)) request.worker.recorder.in_flight += -1;
}

void close_trail(Request& request) noexcept {
  Trail& trail = request.trail;
  if (!trail.is_open) return;
  drop_trail(request);
  if (request.background) note_path(trail, request.head.path);
  if (request.waiter.cancelled() == loop::Io::left || trail.error == client_left) {
    trail.status = status_client_left;
    trail.error = client_left;
  } else if (trail.error.empty() && trail.status >= 400) {
    trail.error = trail.status < 500 ? "backend_refused" : "backend_error";
  }

  telemetry::Passage& passage = trail.passage;
  passage.id = request.id;
  passage.ended = precise_now();
  passage.stream = request.facts.stream;
  passage.batch = request.background;
  if (!trail.error.empty()) passage.saved = 0;
  if (passage.stream && passage.first_token == Instant{} && passage.output_tokens > 0 && trail.error.empty()) {
    passage.first_token = passage.ended;
  }
  if (request.agent) {
    passage.tenant = &request.agent->tenant().name();
    passage.agent = &request.agent->name();
  } else if (passage.trace.parent != 0) {
    passage.trace.exported = false;  // A stranger must not decide how much is exported.
  }
  request.worker.recorder.count(
      labels_of(request), passage,
      {.log = request.snapshot->config().telemetry.access_log.has_value(), .spans = passage.trace.exported});
}

void note_head(Request& request, const http::Reader& head) {
  join_trace(request, head);
  if (!request.trail.is_open) return;
  if (const auto* method = std::ranges::find(methods, head.method()); method != methods.end()) {
    request.trail.method = *method;
  }
  if (head.path() == "/healthz") drop_trail(request);
  if (head.path().starts_with("/v1/")) note_path(request.trail, head.path().substr(3));
}

void note_attempt(Request& request, const Replica& replica, relay::Head& head) noexcept {
  Trail& trail = request.trail;
  if (trail.passage.trace) {
    head.traceparent = {trail.traceparent.data(), trail.traceparent.size()};
    head.tracestate = trail.tracestate;
  }
  if (!trail.is_open) return;
  telemetry::Passage& passage = trail.passage;
  if (passage.attempts++ == 0) passage.sent = precise_now();
  passage.replica_size = replica.name.copy(passage.replica.data(), passage.replica.size());
}

void note_first_token(Request& request) noexcept {
  if (request.trail.awaited->output_seen() == 0) return;
  request.trail.awaited = nullptr;
  request.trail.passage.first_token = precise_now();
}

void note_charge(Request& request, const ledger::Tariff& tariff, const ledger::Outcome& outcome) noexcept {
  if (!request.trail.is_open) return;
  const store::Charge charge = ledger::bill(tariff, outcome);
  telemetry::Passage& passage = request.trail.passage;
  passage.charged = true;
  passage.estimated = outcome.estimated;
  passage.input_tokens = charge.input_tokens;
  passage.cached_tokens = charge.cached_tokens;
  passage.output_tokens = charge.output_tokens;
  passage.waste_ms = std::ranges::fold_left(charge.waste_ms(), 0U, std::plus{});
  passage.cost = charge.cost + (passage.waste_ms > 0 ? store::waste_charge(charge) : 0);
  if (passage.attempts > 0) passage.watts = static_cast<float>(charge.milliwatts) * charge.pue_thousandths / 1e6F;
}

void note_line_a(Request& request, std::string_view reason, const dialect::Usage& spared) noexcept {
  Trail& trail = request.trail;
  trail.is_line_a = true;
  trail.reason = reason;
  trail.detour = {};
  trail.passage.score = 0;
  if (!trail.is_open) return;
  const auto cost_at = [&](const Backend& backend) {
    return ledger::bill(backend.tariff, {.tokens = {spared.input, spared.cached_input, 0, spared.output}}).cost;
  };
  const Backend* own = request.destination.backend;
  store::Money cost = cost_at(own ? *own : request.snapshot->backends().front());
  if (!own) {
    for (const Backend& backend : request.snapshot->backends()) cost = std::min(cost, cost_at(backend));
  }
  trail.passage.saved = telemetry::units_of(cost);
}

}  // namespace linegate::request
