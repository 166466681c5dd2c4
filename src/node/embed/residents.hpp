#pragma once

#include "node/embed/resident.hpp"
#include "node/pool/memory.hpp"

namespace linegate::node {

/// The memory that is left for a node's pool, and the engines that have taken their part of it.
struct Residents {
  std::unique_ptr<Memory> memory;
  std::vector<std::unique_ptr<Resident>> engines;
};

/// Opens the pool's memory, and starts each `embeddings` engine: on the pool's card if it has one, else on the CPU.
[[nodiscard]] Expected<Residents> start_residents(Settings& settings);

}  // namespace linegate::node
