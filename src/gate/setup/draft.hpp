#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/expected.hpp"

/// Writes a first configuration for the gate.
namespace linegate::setup {

/// `text` as a setting that means just that, and reads nothing from the environment.
[[nodiscard]] std::string literal(std::string_view text);
/// The price of a million tokens, from that of one. Nothing if the gate could not use it.
[[nodiscard]] std::optional<std::string> price_of_a_million(std::string_view of_one);
/// Whether a server at this URL is likely to be the operator's own.
[[nodiscard]] bool looks_resident(std::string_view url);

/// `urls`, `key`, `model` and `aliases` are settings, in which `${NAME}` reads the environment.
struct Backend {
  std::string name;
  bool is_resident = true;
  std::vector<std::string> urls;
  std::string key;
  std::string model;
  std::vector<std::string> aliases;
  std::vector<std::string> fallback;
  std::map<std::string, std::string> price;
  std::map<std::string, std::string> others;  // As YAML.
};

struct Draft {
  // On loopback.
  std::uint16_t port = 8080;
  std::uint16_t admin_port = 8081;
  // Settings. Those that are empty are made up.
  std::string admin_key;
  std::string agent_key;
  std::map<std::string, std::string> tenant;  // As YAML.
  std::vector<Backend> backends;
  std::vector<std::string> notes;  // For the operator. They repeat no secret.

  /// As near to `wanted` as a backend's name can be, and one that none has yet.
  [[nodiscard]] std::string free_name(std::string_view wanted) const;
  /// Moves each listener off the ports of backends on this host.
  void avoid_backends();
};

/// Writes a file that only its owner can read, or standard output for "-". The notes end it, as comments.
[[nodiscard]] Expected<void> write(const Draft& draft, const std::filesystem::path& file, bool may_replace);

}  // namespace linegate::setup
