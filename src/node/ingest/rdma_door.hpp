#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "common/http/exchange.hpp"
#include "fabric/flow/messages.hpp"
#include "node/rdma/device.hpp"

namespace linegate::ingest {

class Ingest;

/// Takes bodies that clients write by RDMA. Any thread may call.
class RdmaDoor {
 public:
  RdmaDoor(Ingest& ingest, std::unique_ptr<rdma::Device> device) : ingest_(ingest), device_(std::move(device)) {}

  /// For clients, to find their own device by.
  [[nodiscard]] std::string offer() const { return device_->port().endpoint.text(); }

  /// The length that a request gives for such a body. Nothing if it is not one.
  [[nodiscard]] static std::optional<std::uint64_t> length_in(const http::Reader& head) noexcept;

  /// Opens `memory` to the client, tells it where that is, and waits for its write. However this ends, the client
  /// can write there no more.
  loop::Task<Expected<void, http::BadRequest>> receive(http::Exchange& exchange, const flow::Ticket& ticket,
                                                       std::span<char> memory, Instant deadline);

  /// A gate's word that its switch is ready.
  void hear(const flow::Paired& paired);

 private:
  loop::Task<> await_switch(loop::Waiter& waiter, std::uint32_t gate, flow::Pair pair);

  Ingest& ingest_;
  std::unique_ptr<rdma::Device> device_;
  std::mutex mutex_;
  std::map<flow::Id, std::function<void()>> waiting_;
};

}  // namespace linegate::ingest
