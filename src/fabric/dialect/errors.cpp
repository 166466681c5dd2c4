#include "fabric/dialect/errors.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "fabric/dialect/json_text.hpp"

namespace linegate::dialect {
namespace {

void append_message_and_code(Buffer& out, const Error& error) {
  out.append(R"("message":")");
  append_escaped(out, error.message);
  const bool plain = std::ranges::all_of(error.subject, [](char c) { return c >= ' ' && c < 127; });
  if (!error.subject.empty() && error.subject.size() <= 200 && plain) {
    out.append(" Asked for: ");
    append_escaped(out, error.subject);
  }
  out.append(fmt::format(R"(","param":null,"code":"{}")", error.kind.code));
}

void append_error_member(Buffer& out, Dialect dialect, const Error& error) {
  out.append(R"("error":{)");
  append_message_and_code(out, error);
  out.append(fmt::format(R"(,"type":"{}"}})",
                         dialect == Dialect::anthropic ? error.kind.anthropic_type : error.kind.openai_type));
}

}  // namespace

void append_error_body(Buffer& out, Dialect dialect, const Error& error) {
  out.append(dialect == Dialect::anthropic ? R"({"type":"error",)" : "{");
  append_error_member(out, dialect, error);
  out.append("}");
}

void append_error_event(Buffer& out, Endpoint endpoint, const Error& error) {
  if (endpoint == Endpoint::responses) {
    // The event's own members are at the top, but the SDK raises only on `error`.
    out.append("event: error\ndata: {\"type\":\"error\",");
    append_message_and_code(out, error);
    out.append(",");
    append_error_member(out, Dialect::openai, error);
    out.append("}");
  } else {
    out.append(endpoint == Endpoint::messages ? "event: error\ndata: " : "data: ");
    append_error_body(out, facts_of(endpoint).dialect, error);
  }
  out.append("\n\n");
}

}  // namespace linegate::dialect
