#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/files/yaml.hpp"

namespace linegate::telemetry {

/// Where spans go, by OTLP over HTTP.
struct Collector {
  std::string url;                   // With its path.
  std::vector<std::string> headers;  // Each is "Name: value".
  std::filesystem::path authorities;
  std::string service = "linegate";
  double sample = 1;  // The share of the traces that begin here.
};

struct Settings {
  /// Empty for standard output.
  std::optional<std::filesystem::path> access_log;
  std::optional<Collector> traces;
};

/// Reads the section `telemetry`. Throws `files::BadSetting`.
[[nodiscard]] Settings read_settings(const files::Setting& telemetry);

}  // namespace linegate::telemetry
