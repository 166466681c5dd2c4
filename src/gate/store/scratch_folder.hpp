#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "common/base/invariant.hpp"

namespace linegate::store {

/// For tests: a new folder, in memory where that can be had, since they sync thousands of times.
struct ScratchFolder {
  ScratchFolder() {
    std::string name = std::filesystem::exists("/dev/shm") ? "/dev/shm/linegate-XXXXXX" : "/tmp/linegate-XXXXXX";
    INVARIANT(::mkdtemp(name.data()));
    path = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::filesystem::path path;
};

}  // namespace linegate::store
