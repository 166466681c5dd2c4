#pragma once

#include <cstddef>
#include <cstring>

namespace linegate {

/// Overwrites memory with 0xAA and then 0x00. The optimiser can remove neither pass.
inline void scrub(void* memory, std::size_t bytes) noexcept {
  std::memset(memory, 0xAA, bytes);
  asm volatile("" : : "r"(memory) : "memory");
  std::memset(memory, 0x00, bytes);
  asm volatile("" : : "r"(memory) : "memory");
}

}  // namespace linegate
