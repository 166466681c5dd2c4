#pragma once

#include <string>
#include <string_view>

#include "gate/ledger/tariff.hpp"
#include "gate/telemetry/passage.hpp"

namespace linegate::dialect {
class ReplyReader;
struct Usage;
}  // namespace linegate::dialect
namespace linegate::http {
class Reader;
}
namespace linegate::relay {
struct Head;
}

namespace linegate::request {

struct Replica;
struct Request;

/// What chose a request's route, or its answer.
namespace reasons {
constexpr std::string_view written_template = "written_template";
constexpr std::string_view learned_template = "learned_template";
constexpr std::string_view cache = "cache";
constexpr std::string_view named_route = "named_route";
constexpr std::string_view named_backend = "named_backend";
constexpr std::string_view stored_response = "stored_response";
constexpr std::string_view stamp = "stamp";
constexpr std::string_view fast_tier = "fast_tier";
constexpr std::string_view fast_tier_unsure = "fast_tier_unsure";
constexpr std::string_view second_tier = "second_tier";
constexpr std::string_view by_default = "default";
}  // namespace reasons

/// Why a request did not end where that choice led.
namespace detours {
constexpr std::string_view audit = "audit";
constexpr std::string_view tool_loop = "tool_loop";
constexpr std::string_view does_not_fit = "does_not_fit";
constexpr std::string_view backend_out = "backend_out";
constexpr std::string_view backend_failed = "backend_failed";
}  // namespace detours

/// What the phases note of a request, for metrics, the access log and spans. Each view is of a constant.
struct Trail {
  telemetry::Passage passage;
  std::string_view method;
  std::string_view path;
  std::string_view operation;
  std::string_view reason;
  std::string_view detour;
  std::string_view error;
  int status = 0;
  bool is_line_a = false;
  /// It is still to be counted. A gate with no admin listener, log or collector counts nothing.
  bool is_open = false;
  const dialect::ReplyReader* awaited = nullptr;  // A stream that has had no token yet.
  telemetry::Traceparent traceparent;
  std::string tracestate;
};

// `Request` calls these two itself. It is counted before the last byte of its reply goes, or else when it is destroyed.
void open_trail(Request& request) noexcept;
void close_trail(Request& request) noexcept;
/// For what is no client's request, such as a probe.
void drop_trail(Request& request) noexcept;

/// Notes the method and the path, and joins or begins a trace.
void note_head(Request& request, const http::Reader& head);
/// An attempt is about to run. Adds the trace to its head.
void note_attempt(Request& request, const Replica& replica, relay::Head& head) noexcept;
void note_first_token(Request& request) noexcept;
void note_charge(Request& request, const ledger::Tariff& tariff, const ledger::Outcome& outcome) noexcept;
/// Line A answers, and so spares the request's backend, or the cheapest if it has none yet, this much work.
void note_line_a(Request& request, std::string_view reason, const dialect::Usage& spared) noexcept;

}  // namespace linegate::request
