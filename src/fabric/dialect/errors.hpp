#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/buffer.hpp"
#include "fabric/dialect/endpoint.hpp"

namespace linegate::dialect {

/// A status with its `error.code`, and the `error.type` that each dialect gives it.
struct ErrorKind {
  int status;
  std::string_view code;
  std::string_view openai_type;
  std::string_view anthropic_type;
};

namespace errors {
// clang-format off
constexpr ErrorKind invalid_request    {400, "invalid_request",     "invalid_request_error", "invalid_request_error"};
constexpr ErrorKind invalid_api_key    {401, "invalid_api_key",     "authentication_error",  "authentication_error"};
constexpr ErrorKind insufficient_credit{402, "insufficient_credit", "insufficient_quota",    "billing_error"};
constexpr ErrorKind not_allowed        {403, "not_allowed",         "permission_error",      "permission_error"};
constexpr ErrorKind stamp_violation    {403, "stamp_violation",     "permission_error",      "permission_error"};
constexpr ErrorKind agent_locked       {403, "agent_locked",        "permission_error",      "permission_error"};
constexpr ErrorKind model_not_found    {404, "model_not_found",     "invalid_request_error", "not_found_error"};
constexpr ErrorKind not_found          {404, "not_found",           "invalid_request_error", "not_found_error"};
constexpr ErrorKind wrong_method       {405, "invalid_request",     "invalid_request_error", "invalid_request_error"};
constexpr ErrorKind request_timeout    {408, "request_timeout",     "invalid_request_error", "invalid_request_error"};
constexpr ErrorKind request_too_large  {413, "request_too_large",   "invalid_request_error", "request_too_large"};
constexpr ErrorKind rate_limited       {429, "rate_limited",        "rate_limit_error",      "rate_limit_error"};
constexpr ErrorKind head_too_large     {431, "request_too_large",   "invalid_request_error", "request_too_large"};
constexpr ErrorKind backend_failed     {502, "backend_failed",      "server_error",          "api_error"};
constexpr ErrorKind overloaded         {503, "overloaded",          "server_error",          "overloaded_error"};
constexpr ErrorKind backend_timeout    {504, "backend_timeout",     "server_error",          "timeout_error"};
// clang-format on
}  // namespace errors

/// One of the gate's own errors.
struct Error {
  ErrorKind kind;
  std::string message;  // Never holds payload.
  /// A raw JSON string from the request, quoted after the message when it is short and plain.
  std::string_view subject;
  std::chrono::seconds retry_after{};
};

/// OpenAI's shape, with the members that Anthropic's clients read as well when that is the dialect.
void append_error_body(Buffer& out, Dialect dialect, const Error& error);

/// The event that ends a stream which could not be finished. Each official SDK raises on it.
void append_error_event(Buffer& out, Endpoint endpoint, const Error& error);

}  // namespace linegate::dialect
