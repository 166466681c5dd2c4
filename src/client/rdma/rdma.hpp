#pragma once

#include <memory>

#include "client/link.hpp"

namespace linegate::client {

/// Writes bodies into a node's memory, where both ends have an RDMA device. Any thread may call.
class Rdma {
 public:
  Rdma();

  /// The same call with its body sent by RDMA, or unchanged if that cannot be. It has a grant and a body.
  [[nodiscard]] Link::Call adapt(Link::Call call);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace linegate::client
