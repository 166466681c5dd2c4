#pragma once

#include <string>
#include <vector>

#include "common/base/expected.hpp"

namespace linegate::setup {

/// All but `urdf` and `period` may be empty.
struct InitOptions {
  std::string urdf, joint_limits, srdf, cover;
  std::vector<std::string> tips;
  std::string period = "1ms";
  std::string command_period;
  std::string output;
};

/// Writes a configuration that loads, to a new file or else to standard output, and says on standard error what is
/// left for the user.
[[nodiscard]] Expected<void> init(const InitOptions& options);

}  // namespace linegate::setup
