#include "gate/request/request.hpp"

#include "fabric/relay/refusal.hpp"
#include "gate/request/answer.hpp"
#include "gate/request/outbound.hpp"

namespace linegate::request {

Request::Request(Worker& its_worker, loop::Waiter& its_waiter, http::Sink& its_sink)
    : Request(its_worker, its_waiter, its_sink, its_worker.next_id()) {}

Request::Request(Worker& its_worker, loop::Waiter& its_waiter, http::Sink& its_sink, ledger::RequestId its_id)
    : worker(its_worker), waiter(its_waiter), sink(*this, its_sink), snapshot(worker.snapshot), id(its_id) {
  for (std::size_t digit = 0; digit < id_text_.size(); ++digit) {
    id_text_[digit] = "0123456789abcdef"[(digit < 16 ? id.high : id.low) >> (60 - 4 * (digit % 16)) & 15];
  }
  if (older) older->newer = this;
  open_trail(*this);
}

Request::~Request() {
  (newer ? newer->older : worker.newest) = older;
  if (older) older->newer = newer;
  if (trail.error.empty()) trail.error = "reply_cut";
  close_trail(*this);
}

void Tap::begin(int status, std::optional<std::uint64_t> length) {
  request_.trail.status = status;
  sink_.begin(status, length);
}

loop::Task<loop::Io> Tap::write(std::string_view bytes, bool last) {
  if (listener) listener->hear(bytes, last);
  if (request_.trail.awaited) note_first_token(request_);
  if (last) close_trail(request_);
  return sink_.write(bytes, last);
}

std::span<const relay::Field> Request::labels() noexcept {
  std::size_t count = 0;
  labels_[count++] = {"X-Request-Id", id_text()};
  if (destination.route) labels_[count++] = {"Linegate-Route", destination.route->name};
  if (destination.backend) {
    labels_[count++] = {"Linegate-Line", config::name_of(destination.backend->settings.line)};
    labels_[count++] = {"Linegate-Backend", destination.backend->settings.name};
  }
  return std::span{labels_}.first(count);
}

loop::Task<> refuse(Request& request, const dialect::Error& error) {
  request.trail.error = error.kind.code;
  for (const auto& [name, value] : request.labels()) request.sink.add_field(name, value);
  return relay::send_error(request.sink, request.head.dialect, error);
}

loop::Task<> run(Request& request) {
  Answer answer{request};
  if (answer.find_template()) co_return co_await answer.send();
  Passed passed = co_await label(request);
  if (passed && answer.prepare()) {
    const auto found = co_await answer.find_cached();
    if (!found) co_return co_await refuse(request, found.error());
    if (*found) co_return co_await answer.send();
  }
  if (passed) passed = co_await admit(request);
  if (!passed && answer.is_in_reserve()) co_return co_await answer.send();
  if (passed && needs_estimate(request)) co_return co_await estimate_tokens(request);
  co_await (passed ? forward(request) : refuse(request, passed.error()));
}

}  // namespace linegate::request
