#pragma once

#include <span>
#include <string>

#include "node/config/settings.hpp"

namespace linegate::node {

/// Both throw `files::BadSetting`.
[[nodiscard]] std::string read_uuid(const files::Setting& gpu);
[[nodiscard]] Partition read_partition(const files::Setting& partition);

/// Refuses partitions that two lines share. On a node with both lines, the engines that have no partition get the
/// `usable` cores that no other has, divided between the lines. Gives a warning if there is only one core to divide.
[[nodiscard]] std::string keep_lines_apart(std::span<EngineSettings> engines, const files::Setting& section,
                                           std::vector<unsigned> usable);

/// As the kernel writes a list of cores: "0-3,8".
[[nodiscard]] std::string cores_text(std::span<const unsigned> cores);

}  // namespace linegate::node
