#include "fabric/protocol/flags.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

namespace linegate::protocol {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr int agent_shift = 44, domain_shift = 32, modality_shift = 29, memory_shift = 24;
constexpr std::uint64_t domain_mask = 0xfff, modality_mask = 7, memory_mask = 31, flow_mask = 0xff'ffff;

Ip mapped(const in_addr& v4) noexcept {
  Ip ip;
  std::ranges::copy(v4_prefix, ip.bytes.begin());
  std::memcpy(&ip.bytes[v4_prefix.size()], &v4, sizeof v4);
  return ip;
}

std::optional<std::uint16_t> port_in(std::string_view text) noexcept {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  if (error != std::errc{} || end != text.data() + text.size() || port == 0) return std::nullopt;
  return port;
}

}  // namespace

std::optional<Ip> Ip::parse(std::string_view text) {
  const std::string whole{text};
  if (in_addr v4{}; inet_pton(AF_INET, whole.c_str(), &v4) == 1) return mapped(v4);
  if (Ip ip; inet_pton(AF_INET6, whole.c_str(), ip.bytes.data()) == 1) return ip;
  return std::nullopt;
}

std::optional<Ip> Ip::of(const sockaddr& address) noexcept {
  if (address.sa_family == AF_INET) return mapped(reinterpret_cast<const sockaddr_in&>(address).sin_addr);
  if (address.sa_family != AF_INET6) return std::nullopt;
  return std::bit_cast<Ip>(reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
}

bool Ip::is_v4() const noexcept { return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin()); }

std::string Ip::text() const {
  std::array<char, INET6_ADDRSTRLEN> out{};
  return inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? v4_prefix.size() : 0], out.data(), out.size());
}

std::uint64_t Flags::bits() const noexcept {
  return std::uint64_t{agent} << agent_shift | (domain & domain_mask) << domain_shift |
         static_cast<std::uint64_t>(modality) << modality_shift | (memory_class & memory_mask) << memory_shift |
         (flow & flow_mask);
}

Flags Flags::in(const Ip& address) noexcept {
  std::uint64_t bits = 0;
  for (std::size_t at = 8; at < 16; ++at) bits = bits << 8 | address.bytes[at];
  return {.agent = static_cast<std::uint32_t>(bits >> agent_shift),
          .domain = static_cast<std::uint16_t>(bits >> domain_shift & domain_mask),
          .modality = std::min(static_cast<Modality>(bits >> modality_shift & modality_mask), Modality::mixed),
          .memory_class = static_cast<std::uint8_t>(bits >> memory_shift & memory_mask),
          .flow = static_cast<std::uint32_t>(bits & flow_mask)};
}

std::uint8_t memory_class_of(std::uint64_t bytes) noexcept {
  return bytes == 0 ? 0 : std::min<std::uint64_t>(std::bit_width((bytes - 1) >> 20), memory_mask);
}

bool set_dscp(int socket, std::uint8_t dscp) noexcept {
  const int traffic_class = dscp << 2;
  // An IPv6 socket uses the first for a mapped IPv4 address. An IPv4 socket has no second.
  const bool v4 = setsockopt(socket, IPPROTO_IP, IP_TOS, &traffic_class, sizeof traffic_class) == 0;
  return setsockopt(socket, IPPROTO_IPV6, IPV6_TCLASS, &traffic_class, sizeof traffic_class) == 0 || v4;
}

std::string Place::text() const {
  if (queue_pair != 0) return fmt::format("{} qp {}", address.text(), queue_pair);
  return DataPorts{.address = address, .first = port}.text();
}

Expected<DataPorts> DataPorts::parse(std::string_view text) {
  const auto colon = text.rfind(':');
  auto host = text.substr(0, colon);
  const auto ports = colon == std::string_view::npos ? std::string_view{} : text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool prefix = host.ends_with("/64");
  if (prefix) host.remove_suffix(3);

  const auto dash = ports.find('-');
  const auto address = Ip::parse(host);
  const auto first = port_in(ports.substr(0, dash));
  const auto last = dash == std::string_view::npos ? first : port_in(ports.substr(dash + 1));
  if (!address || !first || !last || *last < *first || address->is_v4() == bracketed || (prefix && !bracketed)) {
    return failure("\"{}\" is not an address with ports; write 10.0.0.2:7000-7255 or [fd00:1::/64]:7000", text);
  }
  if (*address == Ip{} || *address == mapped({})) {
    return failure("\"{}\" names no one host; give the address at which clients reach the node", text);
  }
  if (prefix && (*last != *first || std::ranges::any_of(address->bytes.begin() + 8, address->bytes.end(),
                                                        [](std::uint8_t byte) { return byte != 0; }))) {
    return failure("\"{}\": a prefix ends in 64 zero bits and takes one port, as in [fd00:1::/64]:7000", text);
  }
  return DataPorts{*address, prefix, *first, static_cast<std::uint16_t>(*last - *first + 1)};
}

std::string DataPorts::text() const {
  const auto host = address.is_v4() ? address.text() : fmt::format("[{}{}]", address.text(), prefix ? "/64" : "");
  return count == 1 ? fmt::format("{}:{}", host, first) : fmt::format("{}:{}-{}", host, first, first + count - 1);
}

Place DataPorts::place_of(const Flags& flags) const noexcept {
  if (!prefix) return {address, static_cast<std::uint16_t>(first + flags.flow % count)};
  Place place{address, first};
  const auto bits = flags.bits();
  for (std::size_t at = 0; at < 8; ++at) place.address.bytes[15 - at] = static_cast<std::uint8_t>(bits >> 8 * at);
  return place;
}

}  // namespace linegate::protocol
