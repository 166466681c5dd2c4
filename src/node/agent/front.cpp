#include "node/agent/front.hpp"

#include <algorithm>

#include "common/seal/mac.hpp"
#include "fabric/relay/refusal.hpp"

namespace linegate::node {
namespace {

namespace errors = dialect::errors;

auto refusal(const dialect::ErrorKind& kind, std::string message) {
  return unexpected(dialect::Error{kind, std::move(message)});
}

/// What a gate asks an engine about itself, and about the responses that it has stored.
bool is_page(std::string_view method, std::string_view path) {
  constexpr std::array<std::string_view, 4> pages{"/health", "/metrics", "/props", "/v1/models"};
  if (path.starts_with("/v1/responses/") && !path.contains('.') && !path.contains('%')) {
    return method == "GET" || method == "DELETE";
  }
  return method == "GET" && std::ranges::contains(pages, path);
}

}  // namespace

loop::Task<Expected<void, http::BadRequest>> receive(http::Exchange& exchange, Block block, Instant deadline) {
  constexpr std::uint64_t piece_bytes = 1 << 20;
  if (block.host().size() == block.size()) co_return co_await exchange.read_body_into(block.host(), deadline);
  for (std::uint64_t at = 0; at < block.size(); at += piece_bytes) {
    Buffer piece;
    const std::uint64_t bytes = std::min(piece_bytes, block.size() - at);
    const auto room = piece.room(bytes).first(bytes);
    piece.commit(bytes);
    if (auto read = co_await exchange.read_body_into(room, deadline); !read) co_return read;
    block.write(at, piece.view());
  }
  co_return {};
}

dialect::Error stopping() { return {errors::overloaded, "The node is stopping; send the request again.", {}, 1s}; }

Front::Front(Node& node, Worker& worker)
    : node_(node), worker_(worker), key_(seal::to_hex(node.secret(relay_purpose))) {}

loop::Task<Front::Served> Front::pass_on(http::Exchange& exchange, const Engine& engine, relay::Target target,
                                         const relay::Call& call) {
  target.limits.first_byte = target.limits.idle = patience;
  relay::Attempt attempt{worker_.client, exchange.waiter(), target, call, exchange};
  co_await attempt.run();
  const relay::Result& result = attempt.result();
  if (result.ending == relay::Ending::answered) co_await attempt.deliver();
  if (result.ending == relay::Ending::answered || result.ending == relay::Ending::left) co_return {};

  dialect::Error error = stopping();
  if (result.ending != relay::Ending::stopped) {
    error = {errors::backend_failed, fmt::format(R"(Engine "{}" failed: {}.)", engine.settings().name,
                                                 result.why.empty() ? "it did not accept a connection" : result.why)};
  }
  if (!result.output_began) co_return unexpected(std::move(error));
  co_await attempt.break_off(error);
  co_return {};
}

loop::Task<Front::Served> Front::serve_prompt(http::Exchange& exchange, Engine& engine,
                                              const dialect::EndpointFacts& endpoint) {
  http::Reader& request = exchange.request();
  const auto terms = Terms::read(request.field(terms_field));
  if (!terms || !request.length())
    co_return refusal(errors::invalid_request, "The request lacks its terms or its length.");
  const Instant deadline = worker_.loop.now() + node_.settings().queue_timeout;
  auto seat = co_await node_.seat(exchange.waiter(), {engine, *terms, endpoint.endpoint, *request.length(), deadline});
  if (!seat) co_return unexpected(std::move(seat.error()));
  const auto block = seat->reservation().take(*request.length());
  if (!block) co_return refusal(errors::overloaded, "The node's device has no memory left.");

  Buffer fields;
  relay::Call call{.endpoint = endpoint.endpoint, .head = relay::head_for(endpoint, request, fields)};
  call.head.traceparent = request.field("traceparent");
  call.head.tracestate = request.field("tracestate");
  if (auto read = co_await receive(exchange, *block); !read) {
    co_return refusal(errors::overloaded, std::move(read.error().message));
  }
  Buffer copy;
  dialect::RequestFacts facts;
  if (auto read = dialect::read_request(endpoint.endpoint, block->read(0, block->size(), copy), facts); !read) {
    co_return refusal(errors::invalid_request, std::move(read.error()));
  }
  dialect::Patch patch{facts};
  call.hides_usage = seat->fit(patch);
  std::array<std::string_view, dialect::Patch::pieces_max> body;
  call.body = std::span{body}.first(patch.pieces(body));
  call.stream = facts.stream;
  co_return co_await pass_on(exchange, engine, seat->target(), call);
}

loop::Task<Front::Served> Front::serve_page(http::Exchange& exchange, Engine& engine, std::string_view path) {
  const auto ready = engine.target();
  if (!ready) co_return unexpected(not_ready(engine));
  relay::Target root = *ready;
  root.origin.url.path.resize(root.origin.url.path.rfind("/v1"));
  const http::Reader& request = exchange.request();
  const relay::Call call{.endpoint = dialect::Endpoint::responses,
                         .head = {.method = request.method(), .path = path, .query = request.query()}};
  co_return co_await pass_on(exchange, engine, std::move(root), call);
}

loop::Task<Front::Served> Front::dispatch(http::Exchange& exchange) {
  const http::Reader& request = exchange.request();
  std::string_view path = request.path();
  if (path == "/healthz") {
    if (node_.is_draining() ||
        !std::ranges::all_of(node_.engines(), [](const Engine& one) { return !!one.target(); })) {
      co_return refusal(errors::overloaded, "An engine is not ready.");
    }
    co_await exchange.reply(200, "application/json", R"({"status":"ok"})");
    co_return {};
  }
  if (!seal::same_secret(request.bearer_token(), key_) && !seal::same_secret(request.field("X-Api-Key"), key_)) {
    // A gate's key is out of date for a moment when the node has started again, and its client is not to blame.
    co_return refusal(request.field(terms_field).empty() ? errors::invalid_api_key : errors::overloaded,
                      "A node takes requests only from a gate that it has registered with.");
  }
  const auto cut = path.find('/', engines_path.size());
  const bool names_one = path.starts_with(engines_path) && cut != std::string_view::npos;
  Engine* engine = names_one ? node_.engine(path.substr(0, cut).substr(engines_path.size())) : nullptr;
  if (!engine) co_return refusal(errors::not_found, "The node has no such engine.");

  path.remove_prefix(cut);
  if (request.method() == "POST" && path.starts_with("/v1/")) {
    const auto* endpoint = std::ranges::find(dialect::endpoints, path.substr(3), &dialect::EndpointFacts::path);
    if (endpoint != dialect::endpoints.end()) co_return co_await serve_prompt(exchange, *engine, *endpoint);
  }
  if (!is_page(request.method(), path)) co_return refusal(errors::not_found, "The node does not serve this path.");
  co_return co_await serve_page(exchange, *engine, path);
}

loop::Task<> Front::handle(http::Exchange& exchange) {
  const bool is_anthropic = !exchange.request().field("anthropic-version").empty();
  if (const Served served = co_await dispatch(exchange); !served) {
    co_await relay::send_error(exchange, is_anthropic ? dialect::Dialect::anthropic : dialect::Dialect::openai,
                               served.error());
  }
}

loop::Task<> Front::refuse(http::Exchange& exchange, const http::BadRequest& bad) {
  const dialect::Error error{errors::invalid_request, bad.message};
  co_await relay::send_error(exchange, dialect::Dialect::openai, error);
}

}  // namespace linegate::node
