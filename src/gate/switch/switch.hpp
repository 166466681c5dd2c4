#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "common/loop/waiter.hpp"
#include "fabric/protocol/flags.hpp"
#include "gate/switch/settings.hpp"

namespace linegate::switching {

/// What the gate has admitted.
struct Flow {
  /// Never used twice, even by a later run of the gate. A flow's RoCE entry has the same one as its TCP entry.
  std::uint64_t id = 0;
  protocol::DataPorts node;
  protocol::Flags flags;
  /// If not 0, the entry is for this pair at `node.address`, over RoCE v2.
  std::uint32_t queue_pair = 0;
  /// The client. It is not checked if it is absent, or of another family than the node.
  std::optional<protocol::Ip> source;
  std::string_view tenant;
  std::uint8_t dscp = protocol::dscp_line_b;
  std::uint64_t bytes = 0;  // As declared.
};

enum class Refusal : std::uint8_t {
  full,    // The table, or the node's range of ports. Try again when a flow has ended.
  failed,  // The switch is out of reach or said no, or the waiter was cancelled.
};

/// The frames that an entry has let through.
struct Counters {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;
  bool operator==(const Counters&) const = default;
};

/// Packets towards data ports, by what became of them.
struct Totals {
  std::uint64_t passed = 0, not_admitted = 0, wrong_flags = 0, over_volume = 0, over_rate = 0;
};

/// Anyone can forge a packet, and a retransmission counts twice. So an event may end a flow, but proves nothing
/// against its agent.
struct Event {
  enum class Kind : std::uint8_t {
    sample,       // One more 500th packet has passed.
    wrong_flags,  // The first packet with another DSCP or source. All such are dropped.
    over_volume,  // The flow is cut. Its entry stays, and drops payload, until it is removed.
    closed,       // The entry is gone, after a FIN or a reset.
    idle,         // The entry is gone, after `Settings::idle`.
  };
  Kind kind = Kind::sample;
  std::uint64_t flow = 0;
  protocol::Place place;
};

struct Row {
  std::uint64_t flow = 0;
  protocol::Place place;
  std::optional<protocol::Ip> source;
  std::uint8_t dscp = 0;
  Counters counters;
};

/// The flow table of one switch. Any thread may call, and only what says so blocks.
///
/// TCP segments with neither SYN nor payload always pass, so a reply goes on after its entry has been removed.
/// The switch keeps its entries and guards when this is destroyed, and the next one takes them over.
class Switch {
 public:
  /// Blocks. `on_event` is called on the switch's own thread, and may call anything here that does not block.
  [[nodiscard]] static Expected<std::unique_ptr<Switch>> open(const Settings& settings,
                                                              std::function<void(const Event&)> on_event);
  /// Takes away all that a gate has left in the switch. It fails while that gate runs. Blocks.
  [[nodiscard]] static Expected<void> clear(const Settings& settings);
  virtual ~Switch() = default;

  /// From now on these ports take only admitted flows.
  virtual void guard(const protocol::DataPorts& node) = 0;
  /// Undoes one `guard`, a minute later. What an earlier run guarded lapses in the same way unless it is guarded again.
  virtual void unguard(const protocol::DataPorts& node) = 0;

  using Added = Expected<protocol::Place, Refusal>;
  /// Writes one entry, at `node.place_of(flags)` or the next place that is free, and tells `done` where. That happens
  /// before this returns (eBPF), or on the switch's thread (P4).
  virtual void add(const Flow& flow, std::function<void(Added)> done) = 0;
  /// The same, for a request.
  loop::Task<Added> add(loop::Waiter& waiter, const Flow& flow);

  /// Removes the flow's entries, if it still has any. Call it when the node has the whole message, or the flow ends.
  virtual void remove(std::uint64_t flow) = 0;

  [[nodiscard]] virtual std::size_t size() const = 0;
  /// As of at most a second ago.
  [[nodiscard]] virtual Totals totals() const = 0;
  /// Up to `most` entries. Blocks: use `Waiter::beside`.
  [[nodiscard]] virtual std::vector<Row> rows(std::size_t most) = 0;
};

}  // namespace linegate::switching
