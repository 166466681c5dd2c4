// For a build without rdma-core, such as the wheel.
#include "client/rdma/rdma.hpp"

namespace linegate::client {

Rdma::Rdma() = default;

Link::Call Rdma::adapt(Link::Call call) { return call; }

}  // namespace linegate::client
