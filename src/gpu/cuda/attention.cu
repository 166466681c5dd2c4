// Attention for one head of 32 numbers. A block takes 64 queries, 16 to a warp, and walks over their sequence's keys 64
// at a time, fetching the next while it multiplies. Scores stay in registers, under a running maximum and sum.

#include <cmath>
#include <machine.cuh>

#include "gpu/cuda/kernels.hpp"

namespace linegate::gpu {
namespace {

constexpr unsigned head_width = Model::head_width;
constexpr unsigned warp_rows = 16;
constexpr unsigned threads = Tile::rows / warp_rows * 32;
constexpr unsigned keys_a_step = 64;
// 1 / sqrt(32), times log2(e) for exp2.
constexpr float score_scale = 0.25503486F;

/// The eight extra numbers in a row put eight rows in different banks.
using Shelf = __half[keys_a_step][head_width + 8];

/// One head's part of the rows of a sequence. Rows past its end read as its last, and are masked or not stored.
struct Rows {
  const __half* first;
  unsigned stride;
  unsigned length;

  __device__ const __half* operator[](unsigned row) const {
    return first + static_cast<std::size_t>(row < length ? row : length - 1) * stride;
  }
};

/// A lane holds parts of two rows of a warp's 16: `lane / 4`, and the row 8 below.
struct Running {
  float highest[2] = {-INFINITY, -INFINITY};
  float total[2] = {};
  float mixed[head_width / 8][4] = {};
};

__device__ std::uint32_t packed(float low, float high) {
  const __half2_raw pair = __floats2half2_rn(low, high);
  return pair.x | static_cast<std::uint32_t>(pair.y) << 16;
}

__device__ void fetch(Shelf& shelf, Rows rows, unsigned from) {
  for (unsigned piece = threadIdx.x; piece < keys_a_step * head_width / 8; piece += threads) {
    const unsigned row = piece / 4;
    const unsigned column = piece % 4 * 8;
    __pipeline_memcpy_async(&shelf[row][column], rows[from + row] + column, 16);
  }
}

/// Takes in one shelf of keys, of which the first `valid` are the sequence's.
__device__ void absorb(Running& running, const std::uint32_t (&queries)[2][4], const Shelf& keys, const Shelf& values,
                       unsigned valid) {
  const unsigned lane = threadIdx.x % 32;
  float scores[keys_a_step / 8][4] = {};
  float highest[2] = {running.highest[0], running.highest[1]};
#pragma unroll
  for (unsigned group = 0; group < keys_a_step / 8; ++group) {
    if (group / 2 * 16 >= valid) break;
    std::uint32_t key[4];
    load_matrices(key, &keys[group * 8 + lane % 8][lane / 8 * 8]);
    multiply_add(scores[group], queries[0], key[0], key[1]);
    multiply_add(scores[group], queries[1], key[2], key[3]);
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      if (group * 8 + lane % 4 * 2 + i % 2 >= valid) scores[group][i] = -INFINITY;
      highest[i / 2] = fmaxf(highest[i / 2], scores[group][i]);
    }
  }

#pragma unroll
  for (unsigned row = 0; row < 2; ++row) {
    highest[row] = fmaxf(highest[row], __shfl_xor_sync(~0U, highest[row], 1));
    highest[row] = fmaxf(highest[row], __shfl_xor_sync(~0U, highest[row], 2));
    const float fading = exp2f((running.highest[row] - highest[row]) * score_scale);
    running.highest[row] = highest[row];
    running.total[row] *= fading;
#pragma unroll
    for (auto& mixed : running.mixed) {
      mixed[2 * row] *= fading;
      mixed[2 * row + 1] *= fading;
    }
  }

#pragma unroll
  for (unsigned step = 0; step < keys_a_step / 16; ++step) {
    if (step * 16 >= valid) break;
    // Two groups of scores lie in the lanes just as the left side of the next product must.
    std::uint32_t weights[4];
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      const unsigned row = i % 2;
      const float offset = -highest[row] * score_scale;
      const float left = exp2f(fmaf(scores[2 * step + i / 2][2 * row], score_scale, offset));
      const float right = exp2f(fmaf(scores[2 * step + i / 2][2 * row + 1], score_scale, offset));
      running.total[row] += left + right;
      weights[i] = packed(left, right);
    }
#pragma unroll
    for (unsigned side = 0; side < 2; ++side) {
      std::uint32_t value[4];
      load_matrices_transposed(value, &values[step * 16 + lane % 16][side * 16 + lane / 16 * 8]);
      multiply_add(running.mixed[2 * side], weights, value[0], value[1]);
      multiply_add(running.mixed[2 * side + 1], weights, value[2], value[3]);
    }
  }
}

__global__ void __launch_bounds__(threads) attention_kernel(const __half* projected, const Tile* tiles, States out) {
  alignas(16) __shared__ Shelf key_shelves[2];
  alignas(16) __shared__ Shelf value_shelves[2];
  const Tile tile = tiles[blockIdx.y];
  const unsigned length = tile.sequence.length;
  if (length == 0) return;

  const unsigned stride = 3 * out.width;
  const __half* head = projected + static_cast<std::size_t>(tile.sequence.start) * stride + blockIdx.x * head_width;
  const Rows query_rows{head, stride, length};
  const auto fetch_step = [&](unsigned step) {
    if (step * keys_a_step < length) {
      fetch(key_shelves[step % 2], {head + out.width, stride, length}, step * keys_a_step);
      fetch(value_shelves[step % 2], {head + 2 * out.width, stride, length}, step * keys_a_step);
    }
    __pipeline_commit();
  };
  fetch_step(0);

  const unsigned warp_first = tile.first + threadIdx.x / 32 * warp_rows;
  const unsigned upper_row = warp_first + threadIdx.x % 32 / 4;
  const unsigned column = threadIdx.x % 4 * 2;
  std::uint32_t queries[2][4];
#pragma unroll
  for (unsigned i = 0; i < 8; ++i) {
    queries[i / 4][i % 4] =
        *reinterpret_cast<const std::uint32_t*>(query_rows[upper_row + i % 2 * 8] + i / 2 * 8 + column);
  }

  Running running;
  for (unsigned step = 0; step * keys_a_step < length; ++step) {
    fetch_step(step + 1);
    __pipeline_wait_prior(1);
    __syncthreads();
    if (warp_first < length) {
      absorb(running, queries, key_shelves[step % 2], value_shelves[step % 2], length - step * keys_a_step);
    }
    __syncthreads();
  }

#pragma unroll
  for (unsigned row = 0; row < 2; ++row) {
    float total = running.total[row];
    total += __shfl_xor_sync(~0U, total, 1);
    total += __shfl_xor_sync(~0U, total, 2);
    if (upper_row + row * 8 >= length) continue;
    const std::size_t token = tile.sequence.start + upper_row + row * 8;
    __half* to = out.values + token * out.width + blockIdx.x * head_width + column;
#pragma unroll
    for (unsigned group = 0; group < head_width / 8; ++group) {
      const float* mixed = &running.mixed[group][2 * row];
      *reinterpret_cast<__half2*>(to + group * 8) = __floats2half2_rn(mixed[0] / total, mixed[1] / total);
    }
  }
}

}  // namespace

void attend(const __half* projected, const Tile* tiles, unsigned tile_count, States out, cudaStream_t stream) {
  launch(attention_kernel, {out.width / head_width, tile_count}, threads, stream, projected, tiles, out);
}

}  // namespace linegate::gpu
