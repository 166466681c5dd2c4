#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <cstdint>

/// Each function queues one kernel. Matrices have a row for each token, and all pointers are the device's.
namespace linegate::gpu {

struct Token {
  std::uint32_t id;
  std::uint32_t position;
};

/// The rows of one sequence. A length of 0 marks a place that the batch does not use.
struct Sequence {
  std::uint32_t start;
  std::uint32_t length;
};

/// The queries of one block: up to `rows` of a sequence, from its row `first`.
struct Tile {
  static constexpr unsigned rows = 64;
  Sequence sequence;
  std::uint32_t first;
};

struct Norm {
  const __half* scale;
  const __half* shift;
  float epsilon;
};

struct States {
  __half* values;
  unsigned rows;
  unsigned width;
};

/// Adds each token's word and position, and normalises the sum.
void embed(const Token* tokens, const __half* words, const __half* positions, Norm norm, States out,
           cudaStream_t stream);
void normalise(States states, Norm norm, cudaStream_t stream);
/// A row of `projected` is the queries of all heads, then their keys, then their values.
void attend(const __half* projected, const Tile* tiles, unsigned tile_count, States out, cudaStream_t stream);
void average(States states, const Sequence* sequences, unsigned count, float* means, cudaStream_t stream);

/// Sets `*found`, which may be pinned memory, if a byte is not 0. The address is a multiple of 16.
void find_residue(const char* address, std::uint64_t bytes, unsigned* found, cudaStream_t stream);

}  // namespace linegate::gpu
