#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/files/yaml.hpp"
#include "common/http/exchange.hpp"
#include "common/serving/settings.hpp"
#include "fabric/onnx/model.hpp"
#include "fabric/protocol/envelope.hpp"
#include "fabric/relay/target.hpp"
#include "gate/batch/settings.hpp"
#include "gate/learn/settings.hpp"
#include "gate/spool/settings.hpp"
#include "gate/telemetry/settings.hpp"
#include "gate/tenants/settings.hpp"

namespace linegate::nodes {
struct Settings;
}

namespace linegate::config {

struct DirectSettings;

/// The model name that leaves the choice to the gate.
constexpr std::string_view automatic = "auto";

using serving::Listen;

struct Admin {
  Listen listen;
  seal::Digest key_sha256{};
};

constexpr std::size_t fallbacks_max = 8;

/// A bit for each kind of input beyond text.
using Modalities = std::uint8_t;
constexpr Modalities image = 1, audio = 2, document = 4;

constexpr std::uint8_t bit_of(dialect::Endpoint endpoint) noexcept { return 1 << static_cast<int>(endpoint); }

struct Backend {
  std::string name;
  tenants::Line line = tenants::Line::b;
  std::vector<relay::Target> replicas;
  /// With this there is no URL: the replicas are the nodes that have the engine ready, called within `limits`.
  std::string engine;
  http::CallLimits limits;
  /// The name sent upstream. With none, an alias goes as it was asked and anything else as `name`.
  std::optional<std::string> model;
  std::vector<dialect::Dialect> dialects;
  std::uint8_t endpoints = 0;        // A bit for each that it serves.
  std::vector<std::string> aliases;  // Shell patterns.
  std::optional<std::uint64_t> context;
  std::optional<std::uint64_t> max_output;
  std::uint64_t token_bytes = protocol::token_bytes_usual;  // Of key-value cache.
  /// Whether a limit that the gate adds to a chat is called `max_completion_tokens`.
  bool completion_tokens_field = false;

  std::optional<std::uint32_t> slots;  // Of each replica.
  std::vector<std::size_t> fallback;   // In `Config::backends`.
  std::size_t attempts = 3;            // For one request, over all replicas and fallbacks.
  std::optional<Modalities> modalities;
  std::optional<bool> cache_salt;
  bool drain = false;

  [[nodiscard]] bool speaks(dialect::Endpoint endpoint) const noexcept { return (endpoints & bit_of(endpoint)) != 0; }
};

struct Route {
  std::string name;
  std::size_t backend = 0;  // In `Config::backends`.
  std::string adapter;
};

/// A configuration file, checked. Loading reads the files that it names, and changes nothing.
struct Config {
  Listen listen;
  std::optional<Admin> admin;
  std::filesystem::path data;
  std::size_t threads = 1;
  http::ClientLimits limits;
  Duration queue_timeout = 10min;  // For a request that waits its turn. Then 503.
  Duration drain_timeout = 30s;    // After SIGTERM. Then the requests that remain are cut.
  std::vector<Backend> backends;
  std::vector<Route> routes;
  onnx::PackRecipe recipe;
  bool escalate = true;         // Unsure prompts go on to the classifier's second tier.
  double escalation_cpu = 0.5;  // The share of a core, for each loop, that this may take.
  tenants::Settings tenants;
  bool watchdog_observes = false;
  learn::Settings line_a;
  spool::Settings spool;
  batch::Settings batches;
  telemetry::Settings telemetry;
  std::shared_ptr<const nodes::Settings> nodes;  // Null with no nodes.
  std::shared_ptr<const DirectSettings> direct;
};

/// The failure names the file, the line and the likely fix.
[[nodiscard]] Expected<Config> load(const Expected<files::Setting>& file);

[[nodiscard]] constexpr std::string_view name_of(tenants::Line line) noexcept {
  return std::string_view{"ABC"}.substr(static_cast<std::size_t>(line), 1);
}

}  // namespace linegate::config
