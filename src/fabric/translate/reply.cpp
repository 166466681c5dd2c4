#include "fabric/translate/reply.hpp"

#include <algorithm>

namespace linegate::translate {
namespace {

struct ErrorType {
  int status;
  std::string_view openai;
  std::string_view anthropic;
};

constexpr ErrorType error_types[] = {
    {400, "invalid_request_error", "invalid_request_error"},
    {401, "authentication_error", "authentication_error"},
    {402, "insufficient_quota", "billing_error"},
    {403, "permission_error", "permission_error"},
    {404, "invalid_request_error", "not_found_error"},
    {413, "invalid_request_error", "request_too_large"},
    {429, "rate_limit_error", "rate_limit_error"},
    {500, "server_error", "api_error"},
    {503, "server_error", "overloaded_error"},
    {504, "server_error", "timeout_error"},
    {529, "server_error", "overloaded_error"},
};

}  // namespace

void Reply::append(Item& item, std::string_view text) {
  bytes += text.size();
  if (bytes > bytes_max || items.size() > items_max) return fail("The backend's reply is too large to translate.");
  item.text.append(text);
}

void Reply::add_text(Item::Kind kind, std::string_view text) {
  if (text.empty() || failure || (kind == Item::Kind::reasoning && !asked.shows_reasoning)) return;
  if (items.size() == closed || items.back().kind != kind) items.push_back({kind});
  append(items.back(), text);
}

void Reply::add_to_call(std::uint64_t key, std::string_view call_id, std::string_view name,
                        std::string_view arguments) {
  if (failure) return;
  std::size_t after = items.size();
  while (after > 0 && (items[after - 1].kind != Item::Kind::call || items[after - 1].key != key)) --after;
  if (after == 0 || (!call_id.empty() && !name.empty() && call_id != items[after - 1].id)) {
    items.push_back({Item::Kind::call, key,
                     call_id.empty() ? fmt::format("call{}{}{}", id_mark, id, items.size()) : std::string{call_id}});
    after = items.size();
  }
  Item& call = items[after - 1];
  if (call.name.empty()) call.name = name;
  // A call is closed only once its arguments are whole, so nothing but white space can follow.
  if (after > closed) append(call, arguments);
}

void Reply::fail(std::string_view message) {
  if (!failure) failure.emplace().message.append(message);
}

void Reply::fail(const Node& body) {
  if (failure) return;
  const Node& error = body["error"] ? body["error"] : body;
  for (const Node* message : {&error["message"], &error, &error["detail"]}) {
    if (message->is_string()) fail(message->raw());
  }
  fail("The backend failed, and did not say why.");
  const auto code = error["code"].is_string() ? error["code"].raw() : error["type"].raw();
  if (!code.empty() && code.size() <= 64) failure->code = code;
  if (is_any(code, {"overloaded", "overloaded_error"})) failure->status = 503;
  if (code == "backend_timeout") failure->status = 504;
}

Stop Reply::reason() const noexcept {
  const bool calls = std::ranges::find(items, Item::Kind::call, &Item::kind) != items.end();
  if (stop == Stop::length || stop == Stop::refused) return *stop;
  return calls ? Stop::calls : stop == Stop::sequence ? Stop::sequence : Stop::end;
}

void put_error(Buffer& out, const Reply& reply) {
  const Failure& failure = *reply.failure;
  const auto* type = std::ranges::find(error_types, failure.status, &ErrorType::status);
  if (type == std::end(error_types))
    type = std::ranges::find(error_types, failure.status < 500 ? 400 : 500, &ErrorType::status);
  put(out, R"("error":{"type":")", reply.asked.endpoint == dialect::Endpoint::messages ? type->anthropic : type->openai,
      R"(","message":")", failure.message.view(), R"(","param":null,"code":")", failure.code, "\"}");
}

}  // namespace linegate::translate
