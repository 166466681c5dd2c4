#pragma once

#include <cstdint>

namespace linegate {

/// What the `Buffer`s of all threads hold.
struct BufferCensus {
  std::int64_t live = 0;
  std::int64_t live_bytes = 0;  // Of capacity.
};

[[nodiscard]] BufferCensus count_buffers();

}  // namespace linegate
