#include "common/http/server.hpp"

#include <cstdio>

namespace linegate::http {

void Server::adopt(int descriptor, const std::optional<loop::Tls>& tls, const ClientLimits& limits) {
  serve(exchanges_.emplace(exchanges_.end(), loop_, descriptor, tls ? tls->accept() : nullptr, limits));
}

loop::Detached Server::serve(std::list<Exchange>::iterator exchange) {
  try {
    co_await exchange->serve(handler_);
  } catch (const std::exception& error) {
    fmt::print(stderr, "a connection was dropped: {}\n", error.what());
  }
  exchanges_.erase(exchange);
  loop_.scrub_stack_soon();
  report_if_empty();
}

void Server::report_if_empty() {
  if (on_empty_ && exchanges_.empty()) std::exchange(on_empty_, {})();
}

// In both of these a connection may end, and leave the list, during the call.
void Server::drain(std::function<void()> on_empty) {
  for (auto next = exchanges_.begin(); next != exchanges_.end();) (next++)->close_when_idle();
  on_empty_ = std::move(on_empty);
  report_if_empty();
}

void Server::cancel() {
  for (auto next = exchanges_.begin(); next != exchanges_.end();) (next++)->waiter().cancel(loop::Io::stopped);
}

}  // namespace linegate::http
