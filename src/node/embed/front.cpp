#include "node/embed/front.hpp"

#include <openssl/evp.h>
#include <spdlog/spdlog.h>

#include <charconv>

#include "common/seal/mac.hpp"
#include "fabric/classify/vectors.hpp"
#include "fabric/dialect/embeddings.hpp"
#include "fabric/dialect/json_text.hpp"
#include "fabric/relay/refusal.hpp"
#include "node/embed/numbers.hpp"

namespace linegate::node {
namespace {

namespace errors = dialect::errors;

auto refusal(const dialect::ErrorKind& kind, std::string message) {
  return unexpected(dialect::Error{kind, std::move(message)});
}

Buffer buffer_of(std::string_view text) {
  Buffer buffer;
  buffer.append(text);
  return buffer;
}

/// Appends the tokens of a raw JSON string and says how many. It stops soon after the model's limit.
std::size_t append_tokens(const Embedder& embedder, std::string_view raw, Numbers<std::uint32_t>& tokens) {
  const std::size_t start = tokens.size();
  Buffer storage;
  classify::Words words{dialect::unescaped(raw, storage), embedder.tokenizer.folding()};
  classify::Pieces pieces;
  tokens.push(embedder.tokenizer.opening());
  for (auto word = words.next(); !word.empty() && tokens.size() - start < embedder.length_max; word = words.next()) {
    embedder.tokenizer.split(word, pieces);
    tokens.append(pieces.all());
  }
  tokens.push(embedder.tokenizer.closing());
  return tokens.size() - start;
}

void append_base64(Buffer& out, std::span<const float> vector) {
  out.append("\"");
  auto* room = reinterpret_cast<unsigned char*>(out.room(vector.size_bytes() / 3 * 4 + 5).data());
  out.commit(EVP_EncodeBlock(room, reinterpret_cast<const unsigned char*>(vector.data()),
                             static_cast<int>(vector.size_bytes())));
  out.append("\"");
}

void append_list(Buffer& out, std::span<const float> vector) {
  for (const char* before = "["; const float number : vector) {
    out.append(std::exchange(before, ","));
    const auto room = out.room(24);
    out.commit(std::to_chars(room.data(), room.data() + room.size(), number).ptr - room.data());
  }
  out.append("]");
}

}  // namespace

EmbeddingsFront::EmbeddingsFront(const Embedder& embedder, Batcher& batcher, std::string_view name, std::string key)
    : embedder_(embedder), batcher_(batcher), quoted_name_(dialect::quoted(name)), key_(std::move(key)) {}

loop::Task<Expected<Buffer, dialect::Error>> EmbeddingsFront::embed(loop::Waiter& waiter, std::string_view body) {
  const auto request = dialect::read_embeddings(body);
  if (!request) co_return refusal(errors::invalid_request, request.error());
  const std::size_t width = embedder_.dimensions;
  if (request->dimensions.value_or(width) != width) {
    co_return refusal(errors::invalid_request,
                      fmt::format("This model gives {} dimensions, and no other number.", width));
  }
  Numbers<std::uint32_t> tokens;
  std::vector<std::uint32_t> lengths;
  for (const std::string_view input : request->inputs) {
    if (lengths.emplace_back(append_tokens(embedder_, input, tokens)) <= embedder_.length_max) continue;
    co_return refusal(errors::invalid_request, fmt::format("Input {} has more than this model's {} tokens; split it.",
                                                           lengths.size() - 1, embedder_.length_max));
  }

  Numbers<float> means;
  means.extend(lengths.size() * width);
  if (const auto done = co_await batcher_.encode(waiter, tokens.all(), lengths, means.all()); !done) {
    if (waiter.cancelled() == loop::Io::ok) spdlog::error("engine {} failed: {}", quoted_name_, done.error());
    co_return refusal(errors::backend_failed, "The model failed.");
  }

  Buffer reply = buffer_of(R"({"object":"list","data":[)");
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const auto vector = means.all().subspan(i * width, width);
    classify::normalise(vector);
    reply.append(fmt::format(R"({}{{"object":"embedding","index":{},"embedding":)", i == 0 ? "" : ",", i));
    request->wants_base64 ? append_base64(reply, vector) : append_list(reply, vector);
    reply.append("}");
  }
  reply.append(fmt::format(R"(],"model":{0},"usage":{{"prompt_tokens":{1},"total_tokens":{1}}}}})", quoted_name_,
                           tokens.size()));
  co_return reply;
}

loop::Task<Expected<Buffer, dialect::Error>> EmbeddingsFront::answer(http::Exchange& exchange) {
  const http::Reader& request = exchange.request();
  if (!seal::same_secret(request.bearer_token(), key_)) {
    co_return refusal(errors::invalid_api_key, "An engine takes requests only from its node.");
  }
  if (request.path() == "/health") co_return buffer_of(R"({"status":"ok"})");
  if (request.path() == "/v1/models") {
    co_return buffer_of(fmt::format(R"({{"object":"list","data":[{{"id":{},"object":"model"}}]}})", quoted_name_));
  }
  if (request.path() != "/v1/embeddings") {
    co_return refusal(request.method() == "POST" ? errors::invalid_request : errors::not_found,
                      "This model serves only /v1/embeddings.");
  }
  const auto body = co_await exchange.read_body();
  if (!body) co_return unexpected(relay::error_of(body.error()));
  co_return co_await embed(exchange.waiter(), *body);
}

loop::Task<> EmbeddingsFront::handle(http::Exchange& exchange) {
  auto reply = co_await answer(exchange);
  if (!reply) co_return co_await relay::send_error(exchange, dialect::Dialect::openai, reply.error());
  co_await exchange.reply(200, "application/json", reply->view());
}

loop::Task<> EmbeddingsFront::refuse(http::Exchange& exchange, const http::BadRequest& bad) {
  const dialect::Error error = relay::error_of(bad);
  co_await relay::send_error(exchange, dialect::Dialect::openai, error);
}

}  // namespace linegate::node
