#include "fabric/relay/refusal.hpp"

namespace linegate::relay {

dialect::Error error_of(const http::BadRequest& bad) {
  namespace errors = dialect::errors;
  for (const auto& kind : {errors::request_timeout, errors::request_too_large, errors::head_too_large}) {
    if (kind.status == bad.status) return {kind, bad.message};
  }
  return {errors::invalid_request, bad.message};
}

loop::Task<> send_error(http::Sink& sink, dialect::Dialect dialect, const dialect::Error& error) {
  if (error.retry_after > 0s) sink.add_field("Retry-After", std::to_string(error.retry_after.count()));
  if (error.kind.status == 401) sink.add_field("WWW-Authenticate", "Bearer");
  Buffer body;
  dialect::append_error_body(body, dialect, error);
  co_await sink.reply(error.kind.status, "application/json", body.view());
}

}  // namespace linegate::relay
