#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/http/client.hpp"
#include "common/seal/seal.hpp"
#include "fabric/dialect/errors.hpp"
#include "fabric/protocol/flags.hpp"
#include "fabric/protocol/outline.hpp"

/// What a gate and a node say to each other about flows. Nothing here does I/O or reads a clock.
namespace linegate::flow {

/// What both ends give `derive_secret` for the key of tickets.
constexpr std::string_view ticket_purpose = "tickets";
/// The longest that a gate lets a ticket last.
constexpr Duration ticket_life_max = 1min;

/// The request is to go through the gate.
constexpr dialect::ErrorKind not_offered{409, "not_offered", "invalid_request_error", "invalid_request_error"};

/// The id of the flow's request.
struct Id {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] static std::optional<Id> parse(std::string_view text) noexcept;
  auto operator<=>(const Id&) const = default;
};

/// All that a gate needs to charge for a flow that it has forgotten. A node hands it back unread.
struct Payer {
  std::string tenant;
  std::string agent;
  std::string backend;
  std::uint64_t first_charge = 0;  // If the flow has been charged, that is in the journal at or after this number.
  __int128 held = 0;

  bool operator==(const Payer&) const = default;
};

/// What a gate has admitted, good for one flow at one node until that node stops.
struct Ticket {
  Id id;
  std::uint32_t gate = 0;  // The node's own number for the gate, from `Roll`.
  // By the node's clock, so that no two clocks need agree.
  Duration issued{};
  Duration expires{};
  Payer payer;

  // What was declared.
  dialect::Endpoint endpoint = dialect::Endpoint::chat;
  std::uint64_t bytes = 0;
  protocol::Outline outline;
  std::optional<protocol::Modality> modality;
  std::string pack;  // Empty unless `domain` is due to be checked.
  std::string domain;
  bool observes = false;  // A violation is reported, and stops nothing.

  // Where it goes.
  std::string line;
  std::string route;
  std::string engine;
  std::string terms;                     // The node's `Terms`.
  std::optional<protocol::Place> place;  // Behind a switch: where the connection must have been made to.
  Duration upload{};                     // For the whole body.
  Duration queue{};                      // For room in the node.
  http::CallLimits limits;

  // For `relay::Fitting`.
  std::optional<std::uint64_t> output_limit;
  bool completion_tokens_field = false;

  std::string traceparent;
  std::string tracestate;
};

/// Seals tickets for one run of one node. A ticket is encrypted with AES-256-CTR, since it holds what a tenant is not
/// to know, and then put under HMAC-SHA-256. Any thread may call.
class TicketKey {
 public:
  static constexpr std::size_t text_bytes_max = 8192;

  explicit TicketKey(const seal::Digest& secret);

  /// Base64. No two tickets under one key may have the same id.
  [[nodiscard]] std::string seal(const Ticket& ticket) const;
  /// Nothing unless this key sealed it.
  [[nodiscard]] std::optional<Ticket> open(std::string_view text) const;

 private:
  seal::Digest cipher_key_;
  seal::Digest mac_key_;
};

}  // namespace linegate::flow
