#pragma once

#include <cstdint>

#include "common/base/expected.hpp"
#include "gate/switch/settings.hpp"

namespace linegate::lab {

struct Options {
  switching::Kind driver = switching::Kind::tc;
  bool ipv4 = false;
  std::size_t requests = 3;         // At once.
  std::uint64_t bytes = 2'000'000;  // Of each prompt.
  std::uint64_t rate = 4'000'000;   // The tenant's, in bytes a second.
};

/// Builds a client, a switch and a node on this machine, sends requests through, and prints the flow table as it
/// changes. True if all went as it should. It leaves the calling thread in a network namespace of its own.
[[nodiscard]] Expected<bool> run(const Options& options);

}  // namespace linegate::lab
