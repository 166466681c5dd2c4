#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/files/yaml.hpp"
#include "common/seal/seal.hpp"
#include "gate/ledger/meter.hpp"
#include "gate/ledger/tariff.hpp"
#include "gate/store/retention.hpp"

namespace linegate::tenants {

enum class Line : std::uint8_t { a, b, c };
enum class Retention : std::uint8_t { cache, none };
enum class Learning : std::uint8_t { off, private_templates, shared };

/// What both a tenant and an agent can be given. A request must pass both.
struct Permissions {
  std::uint8_t lines = 0b111;                      // A bit for each `Line`.
  std::optional<std::vector<std::string>> models;  // Nothing: all.
  ledger::Limits limits;

  bool operator==(const Permissions&) const = default;
};

/// How fast a tenant's replies may go, all together. 0 is no cap.
struct PaceCaps {
  double tokens_a_second = 0;
  std::uint64_t bytes_a_second = 0;

  bool operator==(const PaceCaps&) const = default;
};

struct TenantPolicy {
  Permissions permissions;
  ledger::Money credit = store::unlimited;  // Top-ups come on top.
  double weight = 1;
  PaceCaps pace;
  std::uint64_t bandwidth = 0;                               // Bytes a second of memory traffic on nodes; 0 is no cap.
  std::map<std::string, std::string, std::less<>> adapters;  // Its own, by the name of a route or a backend.
  Retention retention = Retention::cache;
  Learning learning = Learning::off;

  bool operator==(const TenantPolicy&) const = default;
};

struct AgentSettings {
  std::string name;
  seal::Digest key_sha256{};
  Permissions permissions;
};

struct TenantSettings {
  std::string name;
  TenantPolicy policy;
  std::vector<AgentSettings> agents;
};

struct BackendSettings {
  std::string name;
  std::string model;
  Line line = Line::b;
  std::optional<ledger::Price> price;
  ledger::Energy energy;
};

struct Settings {
  std::vector<TenantSettings> tenants;
  std::vector<BackendSettings> backends;
  std::vector<std::string> model_names;  // What a `models` list may hold.
  ledger::Energy energy;
  store::Retention retention;
  std::string store;  // The URL of a fleet's database, with its password. Empty for a single gate.
};

/// Reads `store` from the top of the configuration.
[[nodiscard]] std::string read_store(const files::Setting& root);

/// Reads `tenants`, `energy`, `ledger` and `store` from the top of the configuration. `model_names` are the names that
/// a `models` list may hold. Touches no disk; throws `files::BadSetting`.
[[nodiscard]] Settings read_settings(const files::Setting& root, std::vector<std::string> model_names);

/// Reads `price` and `watts` from one entry of `backends` into `settings`. Call it for each, after `read_settings`.
void read_backend(const files::Setting& backend, Line line, std::string model, Settings& settings);

/// For JSON that came through the admin API, which may not read the gate's environment.
[[nodiscard]] Expected<files::Setting> parse_api_settings(const std::string& json);

/// For settings that come through the admin API, which hold no agents or keys. With no `model_names`, any will do.
[[nodiscard]] TenantPolicy read_tenant_policy(const files::Setting& tenant,
                                              const std::vector<std::string>* model_names);
[[nodiscard]] Permissions read_agent_permissions(const files::Setting& agent,
                                                 const std::vector<std::string>* model_names);

/// Whether there is a credit or a budget, which makes sense only when every backend has a price.
[[nodiscard]] bool limits_spending(const Permissions& permissions);
[[nodiscard]] bool limits_spending(const TenantPolicy& policy);

/// What is wrong with the name of a tenant or an agent, if anything.
[[nodiscard]] std::optional<std::string> name_mistake(std::string_view name);

}  // namespace linegate::tenants
