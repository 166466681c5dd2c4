#include "node/agent/gates.hpp"

#include <spdlog/spdlog.h>

namespace linegate::node {
namespace {

constexpr Duration connect_timeout = 5s;
// Short, since a gate that has just started can serve nothing of this node's until it is back.
constexpr Duration retry_period = 500ms;

}  // namespace

Gates::Gates(const Settings& settings, loop::Loop& loop) : settings_(settings), loop_(loop) {
  for (const auto& address : settings.gates) gates_.emplace_back(gates_.size(), address);
}

loop::Task<std::string> Gates::converse(Gate& gate, loop::Waiter& waiter) {
  const auto& [address, tls] = gate.address_;
  const auto socket = co_await loop::dial(waiter, address, tls ? &*tls : nullptr, loop_.now() + connect_timeout);
  if (!socket) co_return socket.error().why.empty() ? "it did not accept a connection" : socket.error().why;

  std::string refusal;
  const auto on_open = [&] {
    for (const auto& handler : on_connect_) handler(gate);
  };
  const auto on_message = [&](std::string_view type, std::string_view body) {
    if (type == messages::refused) {
      refusal = body;
      waiter.cancel(loop::Io::left);
    }
    if (const auto found = handlers_.find(type); found != handlers_.end()) found->second(gate, body);
  };
  std::string why = co_await gate.link_.run(**socket, waiter, Link::End::node, settings_.key, on_open, on_message);
  co_return refusal.empty() ? why : refusal;
}

loop::Task<> Gates::keep(Gate& gate) {
  for (std::string logged; !stopped_;) {
    const Instant began = loop_.now();
    {
      loop::Waiter waiter{loop_};
      gate.waiter_ = &waiter;
      const std::string why = co_await converse(gate, waiter);
      if (stopped_) break;
      if (std::exchange(logged, why) != why || loop_.now() - began > 2 * connect_timeout) {
        spdlog::warn("no channel to gate {}: {}", gate.address_.address.text(), why);
      }
    }
    loop::Waiter pause{loop_};
    gate.waiter_ = &pause;
    co_await pause.sleep_until(began + retry_period);
  }
  gate.waiter_ = nullptr;
}

void Gates::stop() {
  stopped_ = true;
  for (Gate& gate : gates_) {
    if (gate.waiter_) gate.waiter_->cancel(loop::Io::stopped);
  }
}

}  // namespace linegate::node
