#pragma once

#include <cstddef>

/// What a test can see of the stand-in for CUDA's runtime, and do to it.
namespace linegate::gpu::card {

constexpr const char* uuid = "GPU-11111111-1111-1111-1111-111111111111";

/// Bytes other than 0 in pinned memory now, and in all memory that was given back to a pool.
[[nodiscard]] std::size_t residue();
/// Makes the last byte of the next fill with zeros keep its value.
void fail_next_scrub();

}  // namespace linegate::gpu::card
