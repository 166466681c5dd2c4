#pragma once

#include <filesystem>

#include "common/base/expected.hpp"

namespace linegate::service {

/// Runs the gate. SIGHUP reads the file again. SIGTERM lets the requests under way finish; SIGINT, or a second signal,
/// cuts them. Call it before the program has other threads. A failure is a reason why it could not start.
[[nodiscard]] Expected<void> serve(const std::filesystem::path& config_file);

}  // namespace linegate::service
