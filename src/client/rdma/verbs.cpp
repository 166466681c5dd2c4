#include <map>

#include "client/rdma/rdma.hpp"
#include "fabric/protocol/grant.hpp"
#include "node/rdma/transfer.hpp"

namespace linegate::client {
namespace {

using Clock = std::chrono::steady_clock;

/// After RDMA to a node has failed, its bodies go over TCP for this long.
constexpr Duration rest = 10min;
constexpr Duration patience_least = 10s;
constexpr Duration patience_for_each_byte = 1us;

struct Route {
  std::shared_ptr<rdma::Device> device;
  Instant rests_until{};
};

}  // namespace

struct Rdma::State {
  std::mutex lock;
  std::map<std::string, Route> routes;  // By what a grant says of its node.

  std::shared_ptr<rdma::Device> device_for(const std::string& offer) {
    const std::lock_guard guard{lock};
    Route& route = routes[offer];
    if (route.device || Clock::now() < route.rests_until) return route.device;
    if (const auto node = rdma::Endpoint::parse(offer)) {
      if (auto found = rdma::Device::towards(*node)) route.device = std::move(*found);
    }
    route.rests_until = Clock::now() + rest;
    return route.device;
  }

  void give_up(const std::string& offer) {
    const std::lock_guard guard{lock};
    routes[offer] = {.rests_until = Clock::now() + rest};
  }
};

Rdma::Rdma() : state_(std::make_shared<State>()) {}

Link::Call Rdma::adapt(Link::Call call) {
  const protocol::Grant& grant = *call.grant;
  const auto device = grant.rdma.empty() ? nullptr : state_->device_for(grant.rdma);
  if (!device) return call;
  auto opened = rdma::Writer::open(*device, *call.body);
  if (!opened) return call;
  const std::shared_ptr<rdma::Writer> writer = std::move(*opened);
  const std::size_t bytes = std::exchange(*call.body, "").size();
  call.fields.push_back(fmt::format("{}: {}", protocol::rdma_field, writer->endpoint().text()));
  call.fields.push_back(fmt::format("{}: {}", protocol::rdma_length_field, bytes));
  const Duration patience = std::min<Duration>(call.patience, patience_least + patience_for_each_byte * bytes);
  call.on_interim = [this, writer, &grant, patience](const Reply& interim) {
    const auto region = rdma::Endpoint::parse(interim.field(protocol::rdma_field));
    const bool written = region && writer->connect(*region, grant.dscp) && writer->write(*region, patience);
    if (!written) state_->give_up(grant.rdma);
    return written;
  };
  return call;
}

}  // namespace linegate::client
