#pragma once

#include "common/http/exchange.hpp"
#include "fabric/dialect/errors.hpp"

namespace linegate::relay {

[[nodiscard]] dialect::Error error_of(const http::BadRequest& bad);

/// Answers with an error of our own, which lives until this ends.
loop::Task<> send_error(http::Sink& sink, dialect::Dialect dialect, const dialect::Error& error);

}  // namespace linegate::relay
