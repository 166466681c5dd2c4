#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/expected.hpp"
#include "fabric/protocol/stamp.hpp"

struct sockaddr;

namespace linegate::protocol {

/// An IPv6 address in network order. An IPv4 address is held as ::ffff:a.b.c.d.
struct Ip {
  std::array<std::uint8_t, 16> bytes{};

  [[nodiscard]] static std::optional<Ip> parse(std::string_view text);
  /// Nothing for any other family than AF_INET and AF_INET6.
  [[nodiscard]] static std::optional<Ip> of(const sockaddr& address) noexcept;
  [[nodiscard]] bool is_v4() const noexcept;
  [[nodiscard]] std::string text() const;
  auto operator<=>(const Ip&) const = default;
};

/// What every packet of a flow says about it. A number wider than its field is cut to its low bits.
struct Flags {
  std::uint32_t agent = 0;             // 20 bits.
  std::uint16_t domain = 0;            // 12 bits.
  Modality modality = Modality::text;  // 3 bits.
  std::uint8_t memory_class = 0;       // 5 bits.
  std::uint32_t flow = 0;              // 24 bits.

  /// The fields in the order above, `agent` highest.
  [[nodiscard]] std::uint64_t bits() const noexcept;
  /// From the last 64 bits of an address.
  [[nodiscard]] static Flags in(const Ip& address) noexcept;
  bool operator==(const Flags&) const = default;
};

/// The least class that holds `bytes`. Class N is 2^N MiB.
[[nodiscard]] std::uint8_t memory_class_of(std::uint64_t bytes) noexcept;

/// The code points of the lines. They come from the pool that RFC 2474 leaves for local use.
constexpr std::uint8_t dscp_line_b = 19, dscp_line_c = 11;

/// Marks what an unconnected TCP socket of either family will send. It needs no privilege.
[[nodiscard]] bool set_dscp(int socket, std::uint8_t dscp) noexcept;

/// Where one flow's packets go: a TCP port, or with a `queue_pair`, that pair over RoCE v2.
struct Place {
  Ip address;
  std::uint16_t port = 0;
  std::uint32_t queue_pair = 0;

  /// `10.0.0.2:7000`, `[fd00::2]:7000` or `10.0.0.2 qp 17`.
  [[nodiscard]] std::string text() const;
  auto operator<=>(const Place&) const = default;
};

/// Where a node takes payloads.
struct DataPorts {
  Ip address;
  /// The node answers at every address of this /64, on the port `first`, and the address carries the flags.
  /// Otherwise it listens on `count` ports from `first`, and each stands for the flags of one flow at a time.
  bool prefix = false;
  std::uint16_t first = 0;
  std::uint16_t count = 1;

  /// `10.0.0.2:7000`, `10.0.0.2:7000-7255`, `[fd00::2]:7000-7255` or `[fd00:1::/64]:7000`.
  [[nodiscard]] static Expected<DataPorts> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  [[nodiscard]] Place place_of(const Flags& flags) const noexcept;
  auto operator<=>(const DataPorts&) const = default;
};

}  // namespace linegate::protocol
