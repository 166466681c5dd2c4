#pragma once

#include <functional>
#include <list>
#include <optional>

#include "common/http/exchange.hpp"

namespace linegate::http {

/// The client connections of one listener on one loop.
class Server {
 public:
  Server(loop::Loop& loop, Handler& handler) : loop_(loop), handler_(handler) {}

  /// Takes over an accepted connection.
  void adopt(int descriptor, const std::optional<loop::Tls>& tls, const ClientLimits& limits);

  /// Lets the requests under way finish and takes no more. Calls `on_empty` once no connection is left.
  void drain(std::function<void()> on_empty);
  /// Cancels the requests under way.
  void cancel();

 private:
  loop::Detached serve(std::list<Exchange>::iterator exchange);
  void report_if_empty();

  loop::Loop& loop_;
  Handler& handler_;
  std::list<Exchange> exchanges_;
  std::function<void()> on_empty_;
};

}  // namespace linegate::http
