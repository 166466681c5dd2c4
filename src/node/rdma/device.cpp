#include "node/rdma/device.hpp"

#include <infiniband/verbs.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <span>
#include <sstream>
#include <vector>

#include "common/base/descriptor.hpp"

namespace linegate::rdma {
namespace {

using protocol::Ip;

constexpr std::size_t gids_max = 1024;
constexpr std::uint32_t below_24_bits = 1 << 24;
constexpr std::uint16_t roce_port = 4791;

struct Candidate {
  std::string name;
  std::shared_ptr<ibv_context> context;
  Device::Port port;
};

/// Each address of each active port. RoCE v1 is left out: it has no IP header for a switch to read.
std::vector<Candidate> candidates() {
  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list{ibv_get_device_list(&count), ibv_free_device_list};
  std::vector<Candidate> found;
  for (ibv_device* device : std::span{list.get(), static_cast<std::size_t>(count)}) {
    ibv_context* opened = ibv_open_device(device);
    if (!opened) continue;
    const std::shared_ptr<ibv_context> context{opened, ibv_close_device};
    std::vector<ibv_gid_entry> gids(gids_max);
    gids.resize(std::max<ssize_t>(ibv_query_gid_table(opened, gids.data(), gids.size(), 0), 0));
    for (const auto& gid : gids) {
      const auto number = static_cast<std::uint8_t>(gid.port_num);
      ibv_port_attr port{.max_mtu = IBV_MTU_256, .active_mtu = IBV_MTU_256};
      if (gid.gid_type == IBV_GID_TYPE_ROCE_V1 || ibv_query_port(opened, number, &port) != 0) continue;
      if (port.state != IBV_PORT_ACTIVE) continue;
      const std::uint16_t lid = gid.gid_type == IBV_GID_TYPE_IB ? port.lid : 0;
      const Endpoint endpoint{std::bit_cast<Ip>(gid.gid), lid, port.active_mtu};
      found.push_back({ibv_get_device_name(device), context, {number, gid.gid_index, port.max_msg_sz, endpoint}});
    }
  }
  return found;
}

/// The address that the routing table would send from. No packet leaves.
std::optional<Ip> source_towards(const Ip& destination) {
  const Descriptor probe{socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(roce_port)};
  address.sin6_addr = std::bit_cast<in6_addr>(destination);
  socklen_t size = sizeof address;
  auto* any = reinterpret_cast<sockaddr*>(&address);
  if (connect(probe.get(), any, size) != 0 || getsockname(probe.get(), any, &size) != 0) return std::nullopt;
  return Ip::of(*any);
}

bool is_link_local(const Ip& ip) noexcept { return ip.bytes[0] == 0xfe && ip.bytes[1] == 0x80; }

}  // namespace

std::optional<Endpoint> Endpoint::parse(std::string_view text) {
  std::istringstream in{std::string{text}};
  std::string gid;
  Endpoint end;
  in >> gid >> end.lid >> end.mtu >> end.queue_pair >> end.first_sequence >> end.address >> end.key;
  const auto ip = Ip::parse(gid);
  if (!in || !ip || end.mtu < IBV_MTU_256 || end.mtu > IBV_MTU_4096) return std::nullopt;
  if (end.queue_pair >= below_24_bits || end.first_sequence >= below_24_bits) return std::nullopt;
  end.gid = *ip;
  return end;
}

std::string Endpoint::text() const {
  return fmt::format("{} {} {} {} {} {} {}", gid.text(), lid, mtu, queue_pair, first_sequence, address, key);
}

Expected<std::unique_ptr<Device>> Device::named(const std::string& name, const Ip& address) {
  auto ports = candidates();
  std::erase_if(ports, [&](const Candidate& each) {
    return each.name != name || (each.port.endpoint.lid == 0 && is_link_local(each.port.endpoint.gid));
  });
  if (ports.empty()) {
    return failure("there is no RDMA device \"{}\" with an active port and an address; see `rdma link`", name);
  }
  const auto& best = *std::ranges::max_element(ports, {}, [&](const Candidate& each) {
    return std::pair{each.port.endpoint.gid == address, each.port.endpoint.gid.is_v4() == address.is_v4()};
  });
  return std::make_unique<Device>(best.context, best.port);
}

Expected<std::unique_ptr<Device>> Device::towards(const Endpoint& node) {
  const auto source = node.lid == 0 ? source_towards(node.gid) : std::nullopt;
  for (const auto& [name, context, port] : candidates()) {
    const bool same_subnet =
        std::equal(node.gid.bytes.begin(), node.gid.bytes.begin() + 8, port.endpoint.gid.bytes.begin());
    if (node.lid == 0 ? port.endpoint.gid == source : port.endpoint.lid != 0 && same_subnet) {
      return std::make_unique<Device>(context, port);
    }
  }
  return failure("no RDMA device reaches {}", node.gid.text());
}

std::shared_ptr<ibv_pd> Device::domain_of(std::string_view tenant) {
  const std::lock_guard guard{lock_};
  std::erase_if(domains_, [](const auto& pair) { return pair.second.expired(); });
  auto& known = domains_[std::string{tenant}];
  if (auto domain = known.lock()) return domain;
  ibv_pd* made = ibv_alloc_pd(context());
  if (!made) return nullptr;
  std::shared_ptr<ibv_pd> domain{made, [keep = context_](ibv_pd* unused) { ibv_dealloc_pd(unused); }};
  known = domain;
  return domain;
}

}  // namespace linegate::rdma
