#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace linegate::schedule {

/// What an engine says of its own load, whoever sent it.
struct Report {
  std::uint32_t running = 0;
  std::uint32_t waiting = 0;
  bool cache_is_full = false;
  bool has_adapter = false;  // It lately ran the backend's model as a LoRA adapter.
  bool from_vllm = false;
};

/// Reads the Prometheus text of vLLM or llama-server. Nothing if it does not tell of a queue.
[[nodiscard]] std::optional<Report> read_report(std::string_view metrics, std::string_view model);

}  // namespace linegate::schedule
