#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// What a node tells a gate, as JSON. A member that a reader does not know is ignored, and one that is missing keeps
/// its default.
namespace linegate::node {

/// What does not change while a node runs.
struct Hello {
  std::string name;
  std::string boot;  // New at each start.
  std::string host;  // Empty for the address that the channel comes from.
  std::uint16_t port = 0;
  bool secure = false;
  std::map<std::string, std::string> announced;
};

struct PoolReport {
  std::string kind;
  std::uint64_t ceiling = 0;
  std::uint64_t reserved = 0;
  std::uint64_t used = 0;
  std::uint64_t waiting = 0;
  bool breaker_open = false;
  std::uint64_t live_blocks = 0;
  std::uint64_t scrubbed_bytes = 0;
};

struct AdapterReport {
  std::string name;
  bool loaded = false;
};

struct EngineReport {
  std::string name;
  std::string kind;   // llama, vllm, command or url.
  std::string line;   // B or C.
  std::string state;  // starting, ready, backing_off or stopping.
  std::string partition;
  std::uint64_t running = 0;
  std::uint64_t waiting = 0;
  std::optional<std::uint32_t> slots;
  std::uint64_t restarts = 0;
  std::optional<std::uint64_t> kv_tokens;
  std::uint64_t kv_tokens_reserved = 0;
  std::optional<std::uint64_t> memory;  // Resident, or on its GPU.
  std::optional<double> watts;
  std::optional<double> slot_watts;  // For each request that ran, when some last did.
  std::vector<AdapterReport> adapters;
  std::string last_error;

  [[nodiscard]] bool is_ready() const noexcept { return state == "ready"; }
};

struct Report {
  std::optional<double> watts;
  PoolReport pool;
  std::vector<EngineReport> engines;
  std::int64_t live_buffers = 0;
};

/// A gate's question about one tenant, and with the other members filled in, the node's answer.
struct Census {
  std::uint64_t id = 0;
  std::uint64_t tenant = 0;
  std::uint64_t open_requests = 0;
  std::uint64_t oldest_ms = 0;  // The age of the oldest of those.
  std::uint64_t live_blocks = 0;
  std::uint64_t scrubbed_bytes = 0;
};

/// For `Hello`, `Report` and `Census`.
template <class Message>
[[nodiscard]] std::string encode(const Message& message);
template <class Message>
[[nodiscard]] std::optional<Message> decode(std::string_view json);

}  // namespace linegate::node
