#pragma once

#include "common/files/yaml.hpp"
#include "guard/core/load.hpp"

namespace linegate::guard {

/// Reads `obstacles` and each arm's `collisions`, for a `config` that has its groups. Null if the file has neither.
/// Throws `files::BadSetting`.
[[nodiscard]] std::shared_ptr<const Cell> cell_of(const files::Setting& root, const Config& config,
                                                  const ReadFile& read);

}  // namespace linegate::guard
