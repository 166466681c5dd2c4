#pragma once

#include <cstdint>
#include <filesystem>

#include "common/files/yaml.hpp"

namespace linegate::spool {

struct Settings {
  std::filesystem::path folder;
  /// For bodies that wait, on each line; and as much again for those that are still arriving. More go to the folder.
  std::uint64_t memory_bytes = 32 << 20;
  std::uint64_t bytes = 16ULL << 30;        // Beyond this we answer 503.
  std::uint64_t tenant_bytes = 8ULL << 30;  // Beyond this, 429.
};

/// Reads the section `spool`. Throws `files::BadSetting`.
[[nodiscard]] Settings read_settings(const files::Setting& spool, const std::filesystem::path& data);

}  // namespace linegate::spool
