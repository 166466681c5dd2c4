#pragma once

#include <atomic>
#include <optional>
#include <string_view>

#include "client/link.hpp"
#include "client/rdma/rdma.hpp"

namespace linegate::client {

/// Sends large bodies straight to a node. Any thread may call.
class Direct {
 public:
  /// After a node could not be reached, or a gate turned out to have no direct path.
  static constexpr Duration rest = 1min;

  explicit Direct(Link& link) : link_(link) {}

  /// Asks the gate for a flow with `stamp`, and sends the body of `call` where that leads. Nothing when the request
  /// is to go through the gate instead: then `on_bytes` has not been called.
  [[nodiscard]] std::optional<Expected<Reply>> send(const Link::Call& call, std::string_view stamp,
                                                    const OnBytes& on_bytes);

 private:
  Link& link_;
  Rdma rdma_;
  std::atomic<Instant> rests_until_{};
};

}  // namespace linegate::client
