#pragma once

#include <filesystem>
#include <string>

#include "common/base/expected.hpp"

/// What an operator does to a fleet's database. Each takes a gate's configuration, and returns what to print.
namespace linegate::fleet {

/// Copies all that a stopped gate's data folder holds into the empty database that `store` names, in one commit, and
/// makes the folder that of the fleet's first gate. Safe to repeat, and to interrupt.
[[nodiscard]] Expected<std::string> move(const std::filesystem::path& config_file);

/// The gates, and the credit that each has on lease.
[[nodiscard]] Expected<std::string> status(const std::filesystem::path& config_file);

/// Frees the leases of a gate that is silent.
[[nodiscard]] Expected<std::string> retire(const std::filesystem::path& config_file, const std::string& gate);

}  // namespace linegate::fleet
