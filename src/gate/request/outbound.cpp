#include "gate/request/outbound.hpp"

#include <algorithm>

#include "fabric/translate/sink.hpp"
#include "gate/request/on_node.hpp"
#include "gate/request/staging.hpp"

namespace linegate::request {
namespace {

namespace errors = dialect::errors;
using dialect::Endpoint;

// Anthropic demands a limit, and refuses one above the model's own.
constexpr std::uint64_t usual_limit_max = 32'000;
// How long a backend that turned out to lack /v1/responses is not asked for it.
constexpr Duration lack_remembered = 10min;

bool may_be_translated(const Request& request) noexcept {
  return translate::is_translatable(request.facts.endpoint) && !request.is_lookup && request.facts.stored_ids.empty();
}

Endpoint endpoint_for(const Request& request, const Backend& backend) {
  const Endpoint asked = request.facts.endpoint;
  if (asked == Endpoint::responses && may_be_translated(request) && backend.settings.speaks(Endpoint::chat)) {
    const Instant until = backend.state->lacks_responses_until.load(std::memory_order_relaxed);
    if (request.lacks_responses == &backend || request.worker.loop.now() < until) return Endpoint::chat;
  }
  if (needs_chat(request)) return Endpoint::chat;
  for (const Endpoint endpoint : {asked, Endpoint::chat, Endpoint::messages}) {
    if (backend.settings.speaks(endpoint)) return endpoint;
  }
  return Endpoint::responses;
}

}  // namespace

bool understands(const Backend& backend, const Request& request) noexcept {
  return backend.settings.speaks(request.facts.endpoint) || may_be_translated(request);
}

bool is_sent_as_it_is(const Request& request) noexcept {
  return endpoint_for(request, *request.destination.backend) == request.facts.endpoint;
}

Passed check_api(const Request& request) {
  const Backend& backend = *request.destination.backend;
  const Endpoint asked = request.facts.endpoint;
  if (understands(backend, request) || asked == Endpoint::count_tokens) return {};
  if (asked == Endpoint::responses) {
    return refusal(errors::invalid_request,
                   "Backend \"{}\" stores no responses; send the whole conversation in \"input\".",
                   backend.settings.name);
  }
  return refusal(errors::invalid_request, "Backend \"{}\" does not serve /v1{}.", backend.settings.name,
                 dialect::facts_of(asked).path);
}

bool needs_estimate(const Request& request) noexcept {
  return request.facts.endpoint == Endpoint::count_tokens &&
         !request.destination.backend->settings.speaks(Endpoint::count_tokens);
}

loop::Task<> estimate_tokens(Request& request) {
  request.hold = {};
  for (const auto& [name, value] : request.labels()) request.sink.add_field(name, value);
  const std::string body = fmt::format(R"({{"input_tokens":{}}})", request.facts.input_tokens_likely());
  co_await request.sink.reply(200, "application/json", body);
}

struct Outbound::Translated {
  translate::Terms terms;
  Buffer body;
  dialect::RequestFacts facts;
  std::optional<translate::Sink> sink;
  dialect::Usage usage;
};

Outbound::Outbound(Request& request, http::Sink& client) noexcept : request_(request), client_(client) {}
Outbound::~Outbound() = default;

Passed Outbound::prepare() {
  const Backend& backend = *request_.destination.backend;
  const Endpoint endpoint = endpoint_for(request_, backend);
  if (endpoint == request_.facts.endpoint) return {};

  const bool keeps_name = !backend.settings.model && request_.destination.by_alias;
  const translate::Terms terms{endpoint, keeps_name ? request_.facts.model : backend.escaped_model,
                               backend.settings.completion_tokens_field,
                               backend.settings.max_output.value_or(std::min(backend.max_output(), usual_limit_max))};
  auto made = translate::translate_request(request_.facts, terms);
  if (!made) {
    return refusal(errors::invalid_request, "Backend \"{}\" takes this request as /v1{}, which cannot carry {}.",
                   backend.settings.name, dialect::facts_of(endpoint).path, made.error());
  }
  translated_ = std::make_unique<Translated>(terms, std::move(made->body));
  if (const auto read = dialect::read_request(endpoint, translated_->body.view(), translated_->facts); !read) {
    return refusal(errors::invalid_request, "For backend \"{}\" this request becomes one to /v1{}. {}",
                   backend.settings.name, dialect::facts_of(endpoint).path, read.error());
  }
  // Such a field means nothing in the client's API, so nobody has checked whose response it names.
  if (!translated_->facts.stored_ids.empty()) {
    return refusal(errors::invalid_request,
                   R"(Only /v1/responses takes "previous_response_id" and "conversation"; remove the field.)");
  }
  translated_->sink.emplace(client_, std::move(made->asked),
                            translate::Sink::Origin{endpoint, std::string{request_.id_text()},
                                                    request_.worker.now().wall.time_since_epoch() / 1s,
                                                    backend.escaped_model, translated_->usage});
  return {};
}

const dialect::RequestFacts& Outbound::facts() const noexcept {
  return translated_ ? translated_->facts : request_.facts;
}

relay::Head Outbound::head() const noexcept {
  if (!translated_) return request_.head;
  const auto& endpoint = dialect::facts_of(translated_->terms.endpoint);
  return {.path = endpoint.path,
          .dialect = endpoint.dialect,
          .fields = endpoint.dialect == dialect::Dialect::anthropic ? "anthropic-version: 2023-06-01\r\n" : ""};
}

http::Sink& Outbound::sink() noexcept { return translated_ ? *translated_->sink : client_; }

http::Lender* Outbound::lender() noexcept { return needs_spool(request_) ? this : nullptr; }

bool Outbound::should_be_translated(const relay::Attempt& attempt) noexcept {
  const relay::Result& result = attempt.result();
  const Backend& backend = *request_.destination.backend;
  if (translated_) {
    translated_->usage = attempt.reply().usage(request_.facts.input_tokens_likely());
    // A 404 can also mean that there is no such model, so only a success the other way proves it.
    if (request_.lacks_responses == &backend && result.status == 200) {
      backend.state->lacks_responses_until = request_.worker.loop.now() + lack_remembered;
    }
    return false;
  }
  const bool lacks = request_.facts.endpoint == Endpoint::responses && may_be_translated(request_) &&
                     backend.settings.speaks(Endpoint::chat) && !result.output_began &&
                     (result.status == 404 || result.status == 405 || result.status == 501);
  if (lacks) request_.lacks_responses = &backend;
  return lacks;
}

loop::Task<> Outbound::put_away() {
  // If the spool has no room, the body keeps its turn in memory, and so holds back others instead.
  static_cast<void>(co_await park(request_));
  if (translated_ && request_.body.is_parked()) translated_->body.vacate();
}

loop::Task<bool> Outbound::bring_back() {
  if (!request_.body.is_parked()) co_return true;
  if (!co_await recall(request_)) co_return false;
  if (translated_) {
    const auto again = translate::translate_request(request_.facts, translated_->terms);
    std::ranges::copy(again.value().body.view(), translated_->body.data());
    translated_->body.commit(0);
  }
  co_return true;
}

}  // namespace linegate::request
