#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "fabric/protocol/flags.hpp"

struct ibv_context;
struct ibv_pd;

namespace linegate::rdma {

/// What one end of a flow tells the other.
struct Endpoint {
  protocol::Ip gid;       // Over RoCE v2, its IP address.
  std::uint16_t lid = 0;  // Over InfiniBand; else 0.
  std::uint32_t mtu = 0;  // As verbs numbers it.
  std::uint32_t queue_pair = 0;
  std::uint32_t first_sequence = 0;
  /// The node's region.
  std::uint64_t address = 0;
  std::uint32_t key = 0;

  [[nodiscard]] static std::optional<Endpoint> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  bool operator==(const Endpoint&) const = default;
};

/// One active port of an RDMA device, with one of its addresses. Any thread may call.
class Device {
 public:
  /// For a node: the device called `name`, at `address` if it has that one.
  [[nodiscard]] static Expected<std::unique_ptr<Device>> named(const std::string& name, const protocol::Ip& address);
  /// For a client: the device by which this machine reaches `node`.
  [[nodiscard]] static Expected<std::unique_ptr<Device>> towards(const Endpoint& node);

  struct Port {
    std::uint8_t number = 0;
    std::uint32_t gid_index = 0;
    std::uint32_t message_bytes_max = 0;
    Endpoint endpoint;  // With no queue pair.
  };
  Device(std::shared_ptr<ibv_context> context, const Port& port) : context_(std::move(context)), port_(port) {}

  [[nodiscard]] const Port& port() const noexcept { return port_; }
  [[nodiscard]] ibv_context* context() const noexcept { return context_.get(); }
  /// A queue pair reaches only the regions of its own domain. Null if the device has no more.
  [[nodiscard]] std::shared_ptr<ibv_pd> domain_of(std::string_view tenant);

 private:
  std::shared_ptr<ibv_context> context_;
  Port port_;
  std::mutex lock_;
  std::map<std::string, std::weak_ptr<ibv_pd>, std::less<>> domains_;
};

}  // namespace linegate::rdma
