#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/expected.hpp"

namespace linegate::protocol {

/// Where a client asks for a flow, after /v1. The request's own path follows it, or the id of a flow to give back.
constexpr std::string_view flows_path = "/flows";
constexpr std::string_view ticket_field = "Linegate-Ticket";
/// On a node's refusal when no model's output was charged for, and the gate may yet serve the request.
constexpr std::string_view resend_field = "Linegate-Resend";
/// On a request whose body is to be written by RDMA: the client's queue pair, and the body's length.
/// The first is also on the node's 100, with its region.
constexpr std::string_view rdma_field = "Linegate-Rdma", rdma_length_field = "Linegate-Rdma-Length";

/// The gate's answer to a stamp: where the body goes, and with what.
struct Grant {
  std::string id;
  /// The node's base URL, which ends in /v1.
  std::string url;
  std::string ticket;
  /// For https: the node's, as PEM. It alone is trusted, whatever its names.
  std::string certificate;
  std::uint8_t dscp = 0;
  /// A switch lets only this flow's bytes through, so it needs a connection of its own.
  bool switched = false;
  /// The node's RDMA port, if it takes bodies that way.
  std::string rdma;

  [[nodiscard]] std::string json() const;
  /// Unknown members are passed over.
  [[nodiscard]] static Expected<Grant> parse(std::string_view json);

  bool operator==(const Grant&) const = default;
};

}  // namespace linegate::protocol
