#pragma once

#include <string>
#include <vector>

#include "common/base/expected.hpp"

namespace linegate::guard {

/// Prints the limits that a configuration comes to.
[[nodiscard]] Expected<void> check(const std::string& config);

struct FitOptions {
  std::string urdf;
  std::string output;
  std::vector<std::string> packages;  // Each is NAME=FOLDER.
};

/// Writes capsules that contain a URDF's meshes.
[[nodiscard]] Expected<void> fit(const FitOptions& options);

struct FilterOptions {
  std::string config;
  std::string commands;
  std::string output;
  std::string start;  // Numbers and commas. This and `svg` may be empty.
  std::string svg;
  std::string record;  // A folder for flight records, or empty.
};

/// Writes what the guard would send for a file of commands, and prints what was limited and why.
[[nodiscard]] Expected<void> filter(const FilterOptions& options);

}  // namespace linegate::guard
