#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>

#include "node/channel/link.hpp"
#include "node/config/settings.hpp"

namespace linegate::node {

/// One of the gates that a node is registered with. It lasts as long as the node, through any number of connections.
class Gate {
 public:
  Gate(std::size_t number, const GateAddress& address) : number_(number), address_(address) {}

  /// Its place in the node's `gates`.
  [[nodiscard]] std::size_t number() const noexcept { return number_; }
  /// As `Link::send`.
  bool send(std::string_view type, std::string_view body) { return link_.send(type, body); }

 private:
  friend class Gates;

  std::size_t number_;
  const GateAddress& address_;
  Link link_;
  loop::Waiter* waiter_ = nullptr;  // Of the connection, or of the pause before the next.
};

/// Keeps a channel open to each gate. All of it, handlers included, belongs to one loop.
class Gates {
 public:
  using Handler = std::function<void(Gate&, std::string_view body)>;

  Gates(const Settings& settings, loop::Loop& loop);

  [[nodiscard]] std::deque<Gate>& all() noexcept { return gates_; }

  /// These two are called before the node starts. `on_connect` handlers run in order, each time a channel opens.
  void on(std::string_view type, Handler handler) { handlers_.emplace(type, std::move(handler)); }
  void on_connect(std::function<void(Gate&)> handler) { on_connect_.push_back(std::move(handler)); }

  /// Connects, and connects again, until `stop`.
  loop::Task<> keep(Gate& gate);
  void stop();

 private:
  loop::Task<std::string> converse(Gate& gate, loop::Waiter& waiter);

  const Settings& settings_;
  loop::Loop& loop_;
  std::deque<Gate> gates_;
  std::map<std::string, Handler, std::less<>> handlers_;
  std::vector<std::function<void(Gate&)>> on_connect_;
  bool stopped_ = false;
};

}  // namespace linegate::node
