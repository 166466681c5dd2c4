#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/files/yaml.hpp"

namespace linegate::switching {

enum class Kind : std::uint8_t { xdp, tc, p4 };

struct P4Settings {
  std::string url;  // Of its P4Runtime server.
  std::uint64_t device = 0;
  /// What the compiler made of the program. Installed only on a switch that has no pipeline.
  std::filesystem::path p4info, pipeline;
  std::filesystem::path ca, certificate, key;
  /// What enters one port of a pair leaves by the other.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> wires;
  bool operator==(const P4Settings&) const = default;
};

struct Settings {
  Kind kind = Kind::tc;
  /// For eBPF: where the clients' packets come in.
  std::vector<std::string> interfaces;
  P4Settings p4;
  std::uint32_t flows = 65'536;  // Beyond this a new flow is refused.
  Duration idle = 10s;           // An entry that passes nothing for this long is removed.
  bool check_dscp = true;
  bool check_source = true;
  /// Bytes a second: for each tenant, and for those that have a rate of their own. 0 is no limit.
  std::uint64_t rate = 0;
  std::map<std::string, std::uint64_t, std::less<>> tenant_rates;
  bool operator==(const Settings&) const = default;
};

/// Reads the section `switch`, if there is one. Throws `files::BadSetting`.
[[nodiscard]] std::optional<Settings> read_settings(const files::Setting& section);

}  // namespace linegate::switching
