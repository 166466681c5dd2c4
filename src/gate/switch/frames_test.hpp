#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fabric/protocol/flags.hpp"

namespace linegate::switching {

/// An Ethernet frame, described. Checksums are left at zero, since a switch reads none.
struct Frame {
  static constexpr std::uint8_t icmp = 1, tcp = 6, udp = 17;
  static constexpr std::uint8_t fin = 1, syn = 2, rst = 4, ack = 16;
  static constexpr std::uint8_t hop_by_hop = 0, routing = 43, destination_options = 60;
  static constexpr std::uint16_t more_follow = 0x2000;

  protocol::Place to;
  protocol::Ip from;
  std::uint8_t dscp = protocol::dscp_line_b;
  std::uint8_t protocol = tcp;  // A queue pair makes it RoCE.
  std::uint8_t flags = ack;
  std::size_t payload = 100;
  std::size_t tags = 0;
  std::vector<std::uint8_t> options;  // IPv6's headers. Over IPv4, a word of options each.
  std::uint16_t fragment = 0;         // As IPv4 spells it.
  std::size_t transport_cut_to = SIZE_MAX;
  std::size_t padding = 0;

  /// From the type on: the addresses are the sender's to add.
  [[nodiscard]] std::string bytes() const {
    std::string out;
    for (std::size_t tag = 0; tag < tags; ++tag) out += big(tag + 1 < tags ? 0x88a8 : 0x8100, 2) + big(7, 2);
    return out + (to.address.is_v4() ? ipv4() : ipv6()) + std::string(padding, '\0');
  }

 private:
  static std::string big(std::uint64_t value, int bytes) {
    std::string out;
    while (bytes-- > 0) out += static_cast<char>(value >> 8 * bytes);
    return out;
  }
  static std::string raw(const protocol::Ip& ip) { return {ip.bytes.begin() + (ip.is_v4() ? 12 : 0), ip.bytes.end()}; }
  [[nodiscard]] std::uint8_t carried() const { return to.queue_pair ? udp : protocol; }

  [[nodiscard]] std::string transport() const {
    std::string body(payload, 'x');
    if (to.queue_pair) body = big(0x0a00ffff, 4) + big(to.queue_pair, 4) + big(1, 4) + body + big(0, 4);
    auto head = big(40000, 2) + big(to.queue_pair ? 4791 : to.port, 2);
    if (carried() == tcp) {
      head += big(1, 8) + big(0x60, 1) + big(flags, 1) + big(0xffff'0000'0000, 6) + big(0x01010101, 4);
    } else {
      head += big(8 + body.size(), 2) + big(0, 2);
    }
    return (head + body).substr(0, transport_cut_to);
  }

  [[nodiscard]] std::string ipv4() const {
    const auto rest = std::string(4 * options.size(), '\1') + transport();
    return big(0x0800, 2) + big(0x45 + options.size(), 1) + big(dscp << 2, 1) + big(20 + rest.size(), 2) + big(1, 2) +
           big(fragment, 2) + big(64, 1) + big(carried(), 1) + big(0, 2) + raw(from) + raw(to.address) + rest;
  }

  [[nodiscard]] std::string ipv6() const {
    auto rest = transport();
    std::uint8_t next = carried();
    if (fragment) {
      rest = big(next, 1) + big(0, 1) + big((fragment & 0x1fff) << 3 | fragment >> 13, 2) + big(1, 4) + rest;
      next = 44;
    }
    for (auto header = options.rbegin(); header != options.rend(); next = *header++) {
      rest.insert(0, big(next, 1) + big(1, 1) + std::string(14, '\0'));
    }
    return big(0x86dd, 2) + big(6U << 28 | dscp << 22, 4) + big(rest.size(), 2) + big(next, 1) + big(64, 1) +
           raw(from) + raw(to.address) + rest;
  }
};

}  // namespace linegate::switching
