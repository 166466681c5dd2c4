#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>

#include "fabric/dialect/errors.hpp"
#include "fabric/dialect/request.hpp"
#include "fabric/relay/attempt.hpp"
#include "gate/cache/control.hpp"
#include "gate/request/tap.hpp"
#include "gate/request/trail.hpp"
#include "gate/request/worker.hpp"
#include "gate/spool/body.hpp"

namespace linegate::request {

/// One request on its way through the gate. It knows no socket: whoever makes it fills in what was asked,
/// keeps those bytes alive, and calls `run`.
struct Request {
  Request(Worker& its_worker, loop::Waiter& its_waiter, http::Sink& its_sink);
  Request(Worker& its_worker, loop::Waiter& its_waiter, http::Sink& its_sink, ledger::RequestId its_id);
  Request(const Request&) = delete;
  ~Request();

  Worker& worker;
  loop::Waiter& waiter;
  Tap sink;
  std::shared_ptr<const Snapshot> snapshot;
  ledger::RequestId id;
  Instant made_at = worker.loop.now();
  Request* older = std::exchange(worker.newest, this);
  Request* newer = nullptr;

  // What was asked.
  tenants::Agent* agent = nullptr;
  spool::Body body;  // Empty if whoever made the request keeps the bytes.
  dialect::RequestFacts facts;
  relay::Head head;
  cache::Control cache_control;
  std::uint64_t declared_memory = 0;
  /// It reads or deletes the stored response in `facts.stored_ids`, and has no body.
  bool is_lookup = false;
  /// It runs only in idle capacity, and waits for that without a deadline.
  bool background = false;
  /// It has been charged. One that starts so is a batch's line whose answer a crash lost, and runs free.
  bool paid = false;

  // What the phases found.
  Destination stamped;  // Where a stamp that is to be followed leads.
  Destination destination;
  std::optional<responses::Owner> continues;
  Fallbacks fallbacks;
  std::uint64_t tool_loop = 0;  // For `ToolLoops`; 0 if it cannot be part of one.
  schedule::Prefix prefix;
  ledger::Hold hold;
  const Backend* lacks_responses = nullptr;  // It answered that it has no such path.
  bool was_sent = false;
  Trail trail;

  /// Whether it runs no model.
  [[nodiscard]] bool is_free() const noexcept { return is_lookup || facts.endpoint == dialect::Endpoint::count_tokens; }

  [[nodiscard]] std::string_view id_text() const noexcept { return {id_text_.data(), id_text_.size()}; }
  /// The request's id, and where it went as far as that is known. The views last until the next call.
  [[nodiscard]] std::span<const relay::Field> labels() noexcept;

 private:
  std::array<char, 32> id_text_;
  std::array<relay::Field, 4> labels_;
};

/// Takes a request whose agent and facts are known through every later phase, and answers it.
loop::Task<> run(Request& request);

/// Answers with one of the gate's own errors.
loop::Task<> refuse(Request& request, const dialect::Error& error);

}  // namespace linegate::request
