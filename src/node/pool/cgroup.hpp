#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace linegate::node {

/// The folder of this process's cgroup, in version 2's hierarchy. Empty if it has none.
[[nodiscard]] inline std::filesystem::path own_cgroup() {
  std::ifstream groups{"/proc/self/cgroup"};
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) return line == "0::/" ? "/sys/fs/cgroup" : "/sys/fs/cgroup" + line.substr(3);
  }
  return {};
}

}  // namespace linegate::node
