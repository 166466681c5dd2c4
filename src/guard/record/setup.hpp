#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "common/files/yaml.hpp"
#include "guard/core/config.hpp"
#include "guard/core/load.hpp"

namespace linegate::record {

/// A configuration, with all that a record needs in order to load it again on another machine.
struct Setup {
  std::shared_ptr<const guard::Config> config;
  files::Setting root;
  /// By their names in a record. The configuration has its environment variables filled in, and lacks the sections
  /// that may hold secrets.
  std::map<std::string, std::string> attachments;
};

[[nodiscard]] Expected<Setup> load_setup(const std::filesystem::path& file);
[[nodiscard]] Expected<Setup> load_setup(const std::filesystem::path& file, const guard::ReadFile& read);
/// From a record's attachments. It opens no file.
[[nodiscard]] Expected<std::shared_ptr<const guard::Config>> reload_config(
    const std::map<std::string_view, std::string_view>& attachments);

/// The `recorder` section. Both may be empty.
struct RecorderConfig {
  std::filesystem::path folder;
  std::filesystem::path key;
};
[[nodiscard]] Expected<RecorderConfig> read_recorder(const files::Setting& root);

}  // namespace linegate::record
