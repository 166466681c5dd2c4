#pragma once

#include <cstdint>

#include "common/files/yaml.hpp"

namespace linegate::batch {

constexpr std::uint64_t file_bytes_max = 200 << 20;

struct Settings {
  std::size_t concurrency = 16;             // Lines of one batch that run, or wait for idle capacity, at once.
  std::uint64_t tenant_bytes = 4ULL << 30;  // Of files. Beyond this, a new file or batch gets 413.
  Duration keep = 30 * 24h;                 // Then files and ended batches are deleted.
  Duration window = 24h;                    // Then a batch's remaining lines expire.
};

/// Reads the section `batches`. Throws `files::BadSetting`.
[[nodiscard]] Settings read_settings(const files::Setting& batches);

}  // namespace linegate::batch
