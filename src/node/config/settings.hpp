#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/serving/settings.hpp"
#include "fabric/relay/target.hpp"
#include "node/config/ingest.hpp"

namespace linegate::node {

/// What an engine may use. With neither a GPU nor cores, that is the whole machine.
struct Partition {
  std::vector<std::string> gpus;  // UUIDs of cards or MIG slices.
  std::vector<unsigned> cores;    // In order.
  std::optional<std::uint64_t> memory;
  std::optional<unsigned> bandwidth_percent;

  [[nodiscard]] bool is_whole_machine() const noexcept { return gpus.empty() && cores.empty(); }
  [[nodiscard]] std::string text() const;
};

struct AdapterSettings {
  std::string name;
  std::filesystem::path path;
};

struct EngineSettings {
  enum class Kind : std::uint8_t { llama, vllm, command, url, embeddings };

  std::string name;
  std::string line;  // B or C.
  Kind kind = Kind::llama;
  std::string weights;               // A file, a folder or a repository.
  std::vector<std::string> program;  // And its first arguments.
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
  std::filesystem::path folder;  // Where it runs.
  std::filesystem::path log;
  relay::Target target;  // For `url` and `embeddings`. Its path is the one that /v1 lies under.
  std::string model;     // The name that the engine knows its base model by.

  std::optional<std::uint64_t> context;
  std::optional<std::uint32_t> slots;
  std::optional<std::uint64_t> kv_tokens;
  std::optional<std::uint64_t> gpu_memory;  // For planning.
  Partition partition;
  std::vector<AdapterSettings> adapters;
  std::size_t adapters_loaded_max = 8;
  Duration start_timeout = 20min;
  Duration silence_timeout = 1min;  // With no passed probe. Then it is restarted.

  [[nodiscard]] std::string_view kind_name() const noexcept;
};

struct GateAddress {
  loop::Address address;
  std::optional<loop::Tls> tls;
};

/// A node's configuration, checked.
struct Settings {
  std::string name;
  serving::Listen listen;
  std::string advertise;  // The host that gates use. Empty leaves it to them.
  std::vector<GateAddress> gates;
  std::string key;
  std::size_t threads = 1;
  std::uint64_t ceiling = 0;
  std::string pool_gpu;  // The UUID of the card or slice that holds the pool. Empty for host memory.
  Duration queue_timeout = 10min;
  Duration drain_timeout = 30s;
  std::vector<EngineSettings> engines;
  /// Why the partitions do not keep the lines apart, if they do not.
  std::string warning;
  std::optional<IngestSettings> ingest;
  /// The section that this was read from.
  files::Setting source;
};

enum class Use : std::uint8_t {
  alone,    // A file of its own, with gates and a key.
  in_gate,  // The `node` section of a gate's file.
  plan,     // Either, before it has its partitions.
};

/// Throws `files::BadSetting`.
[[nodiscard]] Settings read_settings(const files::Setting& section, Use use);

/// Whether two sections say the same.
[[nodiscard]] bool is_same(const files::Setting& a, const files::Setting& b);

/// A name that passes `is_plain_name`. `name` is the setting's key or its value.
[[nodiscard]] std::string checked_name(const files::Setting& setting, std::string name);

}  // namespace linegate::node
