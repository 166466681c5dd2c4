#pragma once

#include <filesystem>

#include "node/config/settings.hpp"
#include "node/engines/keeper.hpp"

namespace linegate::node {

/// Where the kernel takes limits.
struct Controls {
  std::filesystem::path cgroup;  // The node's own, as it was at the start.
  std::filesystem::path resctrl = "/sys/fs/resctrl";
};

/// Holds a launch to the engine's partition. It makes a cgroup for a limit on memory and a resctrl group for one on
/// bandwidth, and fails if the machine cannot enforce what was asked. `launch.owned` lists what was made, even then.
[[nodiscard]] Expected<void> confine(const EngineSettings& engine, const Controls& controls, Launch& launch);

}  // namespace linegate::node
