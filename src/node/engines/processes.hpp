#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace linegate::node {

struct ProcessFacts {
  pid_t id = 0;
  pid_t parent = 0;
  pid_t session = 0;
  std::uint64_t resident_bytes = 0;
};

/// Every process that /proc shows. It takes milliseconds.
[[nodiscard]] std::vector<ProcessFacts> list_processes();

}  // namespace linegate::node
