#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/can.h>
#include <linux/can/raw.h>
#include <linux/net_tstamp.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>

#include "common/base/descriptor.hpp"
#include "common/base/scrub.hpp"
#include "guard/bus/buses.hpp"
#include "guard/bus/someip.hpp"

namespace linegate::bus {
namespace {

// A flood cannot hold the cycle up: what is left waits, and the messages behind it miss their deadlines.
constexpr int packets_a_cycle_max = 256;

Duration duration_of(const timespec& time) noexcept {
  return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

Duration read_clock(clockid_t clock) noexcept {
  timespec time{};
  clock_gettime(clock, &time);
  return duration_of(time);
}

/// The kernel's FD_TO_CLOCKID.
clockid_t clock_of(const Descriptor& device) noexcept {
  return static_cast<clockid_t>(~static_cast<unsigned>(device.get()) << 3 | 3);
}

template <class Value>
bool set_option(const Descriptor& socket, int level, int option, const Value& value) noexcept {
  return setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
}

Expected<Descriptor> open_can(const Config& config, std::size_t source) {
  const std::string& name = config.sources[source].place;
  Descriptor can{socket(PF_CAN, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, CAN_RAW)};
  if (!can) return system_failure(name, "this kernel offers no SocketCAN");
  const sockaddr_can address{.can_family = AF_CAN, .can_ifindex = static_cast<int>(if_nametoindex(name.c_str()))};
  if (address.can_ifindex == 0) return failure("{}: no such interface; `ip link show type can` lists them", name);
  std::vector<can_filter> filters;
  for (const MessageConfig& message : config.messages) {
    if (message.source == source) filters.push_back({message.id, CAN_EFF_FLAG | CAN_RTR_FLAG | CAN_EFF_MASK});
  }
  if (!set_option(can, SOL_CAN_RAW, CAN_RAW_FD_FRAMES, 1) ||
      setsockopt(can.get(), SOL_CAN_RAW, CAN_RAW_FILTER, filters.data(), filters.size() * sizeof(can_filter)) != 0 ||
      bind(can.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return system_failure(name, "cannot be opened");
  }
  return can;
}

Expected<Descriptor> open_udp(const SourceConfig& source) {
  const std::size_t colon = source.place.rfind(':');
  std::string host = source.place.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (colon == std::string::npos || getaddrinfo(host.c_str(), &source.place[colon + 1], &hints, &found) != 0) {
    return failure("{}: not an IP address and a port, such as 192.168.1.5:30501", source.place);
  }
  group_req group{.gr_interface = if_nametoindex(source.interface.c_str())};
  const socklen_t size = found->ai_addrlen;
  std::memcpy(&group.gr_group, found->ai_addr, size);
  freeaddrinfo(found);

  const bool v6 = group.gr_group.ss_family == AF_INET6;
  auto* address6 = reinterpret_cast<sockaddr_in6*>(&group.gr_group);
  const bool multicast = v6 ? IN6_IS_ADDR_MULTICAST(&address6->sin6_addr)
                            : IN_MULTICAST(ntohl(reinterpret_cast<sockaddr_in*>(&group.gr_group)->sin_addr.s_addr));
  if (multicast && group.gr_interface == 0) {
    return failure("{}: a multicast source needs `interface:` with the name of one that exists", source.place);
  }
  if (multicast && v6) address6->sin6_scope_id = group.gr_interface;
  Descriptor udp{socket(group.gr_group.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!udp || (multicast && !set_option(udp, SOL_SOCKET, SO_REUSEADDR, 1)) ||
      bind(udp.get(), reinterpret_cast<const sockaddr*>(&group.gr_group), size) != 0 ||
      (multicast && !set_option(udp, v6 ? IPPROTO_IPV6 : IPPROTO_IP, MCAST_JOIN_GROUP, group))) {
    return system_failure(source.place, "cannot listen");
  }
  return udp;
}

class Sockets final : public Buses {
 public:
  explicit Sockets(const Config& config) : config_(config), ports_(config.sources.size()), packet_(64 << 10) {}
  ~Sockets() override { scrub(packet_.data(), packet_.size()); }

  Expected<void> open() {
    if (!config_.ptp_device.empty()) {
      ptp_ = Descriptor{::open(config_.ptp_device.c_str(), O_RDONLY | O_CLOEXEC)};
      timespec time{};
      if (!ptp_ || clock_gettime(clock_of(ptp_), &time) != 0) {
        return system_failure(config_.ptp_device, "cannot be read as a PTP clock");
      }
    }
    constexpr int stamps = SOF_TIMESTAMPING_RX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_RX_HARDWARE |
                           SOF_TIMESTAMPING_RAW_HARDWARE;
    for (std::size_t i = 0; i < ports_.size(); ++i) {
      const SourceConfig& source = config_.sources[i];
      Expected<Descriptor> opened = source.carries_can() ? open_can(config_, i) : open_udp(source);
      if (!opened) return unexpected(opened.error());
      if (!set_option(*opened, SOL_SOCKET, SO_TIMESTAMPING, stamps)) return system_failure(source.place, "no stamps");
      ports_[i].socket = std::move(*opened);
      if (!source.carries_can()) ports_[i].reassembler.emplace();
    }
    return {};
  }

  Duration poll(Instant now, Watchdog& watchdog) noexcept override {
    const Duration before = read_clock(CLOCK_REALTIME);
    const Duration ptp = ptp_ ? read_clock(clock_of(ptp_)) : before;
    const Duration system = ptp_ ? before + (read_clock(CLOCK_REALTIME) - before) / 2 : before;
    const Moment moment{std::chrono::steady_clock::now(), ptp};
    for (std::size_t source = 0; source < ports_.size(); ++source) {
      for (int i = 0; i < packets_a_cycle_max && receive(source, moment, system, watchdog);) ++i;
    }
    return ptp - (moment.steady - now);
  }

  bool send(std::size_t source, std::uint32_t id, Bytes payload) noexcept override {
    const bool fd = payload.size() > CAN_MAX_DLEN;
    canfd_frame frame{.can_id = id, .len = static_cast<std::uint8_t>(payload.size())};
    if (fd) frame.flags = CANFD_BRS;
    std::ranges::copy(payload, frame.data);
    return write(ports_[source].socket.get(), &frame, fd ? CANFD_MTU : CAN_MTU) > 0;
  }

 private:
  struct Port {
    Descriptor socket;
    std::optional<Reassembler> reassembler;
    ClockEstimator adapter;  // A CAN adapter stamps on a clock of its own.
    Instant drained;         // Whatever waits now came after this.
  };

  bool receive(std::size_t source, Moment now, Duration system_now, Watchdog& watchdog) noexcept {
    Port& port = ports_[source];
    std::array<timespec, 3> stamps{};  // Software first, hardware third.
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof stamps)> control;
    iovec room{packet_.data(), packet_.size()};
    msghdr header{.msg_iov = &room, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    const ssize_t size = recvmsg(port.socket.get(), &header, 0);
    if (size < 0) {
      port.drained = now.steady;
      return false;
    }
    if (const cmsghdr* note = CMSG_FIRSTHDR(&header); note && note->cmsg_type == SO_TIMESTAMPING) {
      std::memcpy(stamps.data(), CMSG_DATA(note), sizeof stamps);
    }
    const Duration age = stamps[0].tv_sec == 0 ? 0s : system_now - duration_of(stamps[0]);
    // The stamp is on the system's clock, which may have stepped since.
    Moment arrived{std::clamp(now.steady - age, port.drained, now.steady), now.ptp - age};
    const Duration hardware = duration_of(stamps[2]);
    const auto deliver = [&](std::uint32_t id, Bytes payload) {
      if (const int message = message_of(config_, source, id); message >= 0)
        watchdog.receive(message, payload, arrived);
    };

    if (port.reassembler) {
      if (ptp_ && hardware != 0s) arrived.ptp = hardware;
      for (Bytes rest{packet_.data(), static_cast<std::size_t>(size)}; const auto piece = take_someip(rest);) {
        if (const auto message = port.reassembler->add(*piece)) deliver(message->id, message->payload);
      }
      return true;
    }
    if (hardware != 0s) {
      if (std::chrono::abs(port.adapter.to_ours(hardware) - arrived.ptp) > config_.interval) port.adapter = {};
      port.adapter.add(hardware, arrived.ptp);
      arrived.ptp = port.adapter.to_ours(hardware);
    }
    canfd_frame frame{};
    std::memcpy(&frame, packet_.data(), sizeof frame);
    deliver(frame.can_id, {frame.data, std::min<std::size_t>(frame.len, CANFD_MAX_DLEN)});
    return true;
  }

  const Config& config_;
  Descriptor ptp_;
  std::vector<Port> ports_;
  std::vector<std::uint8_t> packet_;
};

}  // namespace

Expected<std::unique_ptr<Buses>> open_sockets(const Config& config) {
  auto sockets = std::make_unique<Sockets>(config);
  if (auto opened = sockets->open(); !opened) return unexpected(opened.error());
  return sockets;
}

}  // namespace linegate::bus
