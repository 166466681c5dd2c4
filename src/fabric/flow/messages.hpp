#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fabric/flow/ticket.hpp"
#include "fabric/relay/tally.hpp"
#include "fabric/watchdog/violation.hpp"

namespace linegate::flow {

/// What a node announces when it registers.
namespace announced {
constexpr std::string_view ports = "ingest";             // Its `DataPorts`.
constexpr std::string_view certificate = "certificate";  // Of those, as PEM. There is none for plain TCP.
constexpr std::string_view rdma = "rdma";                // Its RDMA port, if it has one.
}  // namespace announced

/// To a node, which answers with every `End` that is not yet `Settled`, and then a `Roll`.
struct Poll {
  static constexpr std::string_view type = "flow.poll";
};

/// To a gate: its flows that have begun at the node and not ended.
struct Roll {
  static constexpr std::string_view type = "flow.roll";
  struct Entry {
    Id id;
    Payer payer;
  };

  std::uint32_t gate = 0;
  /// A ticket that expired before this, and is neither listed nor ended, never will be used.
  Duration clock{};
  std::uint64_t ceiling = 0;  // Of its pool.
  std::vector<Entry> live;
};

/// To a gate, behind a switch: the whole body has come.
struct Whole {
  static constexpr std::string_view type = "flow.whole";
  Id id;
};

/// To a gate, behind a switch: the body is to come over RoCE instead. `Paired` answers.
struct Pair {
  static constexpr std::string_view type = "flow.pair";
  Id id;
  protocol::Ip node;
  std::uint32_t queue_pair = 0;
  protocol::Ip client;
};

/// To a node: the switch has had its chance to admit the queue pair.
struct Paired {
  static constexpr std::string_view type = "flow.paired";
  Id id;
};

/// To a node: the ticket is void, and an upload that has begun is to stop. An `End` follows.
struct Revoke {
  static constexpr std::string_view type = "flow.revoke";
  Id id;
};

/// To a gate, for every flow, until it is `Settled`.
struct End {
  static constexpr std::string_view type = "flow.end";
  struct Attempt {
    relay::Result result;
    std::uint64_t input_tokens = 0;
    std::uint64_t output_tokens = 0;
  };

  Id id;
  Payer payer;
  std::uint64_t payload_bytes = 0;
  /// From the ticket's issue until the body had come or stopped, less any wait for room in the node.
  Duration upload{};
  std::optional<Attempt> attempt;
  std::optional<relay::Tally> tally;
  std::optional<watchdog::Violation> violation;
  std::string pack;              // The one that `violation` or `domain_in_doubt` was found with.
  bool domain_in_doubt = false;  // A check did not bear the stamp out.
};

/// To a node: the flow is charged for, and any violation is on record.
struct Settled {
  static constexpr std::string_view type = "flow.settled";
  Id id;
};

/// To a gate with an id alone, and back with the pack of that id. `bytes` stays empty if the gate no longer has it.
struct Pack {
  static constexpr std::string_view type = "flow.pack";
  std::string id;
  std::string rule;
  std::string unicode;
  std::string bytes;
};

/// For each of the above, and `Ticket`. Bytes after the last member are for a later version, and are passed over.
template <class Message>
[[nodiscard]] std::string encode(const Message& message);
template <class Message>
[[nodiscard]] std::optional<Message> decode(std::string_view bytes);

}  // namespace linegate::flow
