// The kernels that take each token by itself. A warp holds one row in registers, as pairs of numbers.

#include <cmath>
#include <machine.cuh>

#include "gpu/cuda/kernels.hpp"

namespace linegate::gpu {
namespace {

constexpr unsigned rows_a_block = 4;
constexpr unsigned pairs_max = Model::width_max / 64;

__device__ unsigned own_row() { return blockIdx.x * rows_a_block + threadIdx.x / 32; }

__device__ float2 pair_at(const __half* matrix, std::size_t index) {
  return __half22float2(*reinterpret_cast<const __half2*>(matrix + index));
}

__device__ float warp_sum(float value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// Layer norm of the row whose pair at each column `source` gives.
template <class Source>
__device__ void normalise_row(Source source, Norm norm, States out) {
  const unsigned first = threadIdx.x % 32 * 2;
  float2 pairs[pairs_max] = {};
  float sum = 0;
#pragma unroll
  for (unsigned i = 0; i < pairs_max; ++i) {
    if (i * 64 < out.width) pairs[i] = source(first + i * 64);
    sum += pairs[i].x + pairs[i].y;
  }
  const float mean = warp_sum(sum) / static_cast<float>(out.width);
  float squares = 0;
#pragma unroll
  for (unsigned i = 0; i < pairs_max; ++i) {
    pairs[i] = {pairs[i].x - mean, pairs[i].y - mean};
    if (i * 64 < out.width) squares += pairs[i].x * pairs[i].x + pairs[i].y * pairs[i].y;
  }
  const float gain = 1 / sqrtf(warp_sum(squares) / static_cast<float>(out.width) + norm.epsilon);
  __half* row = out.values + static_cast<std::size_t>(own_row()) * out.width;
#pragma unroll
  for (unsigned i = 0; i < pairs_max; ++i) {
    if (i * 64 >= out.width) break;
    const unsigned column = first + i * 64;
    const float2 scale = pair_at(norm.scale, column);
    const float2 shift = pair_at(norm.shift, column);
    *reinterpret_cast<__half2*>(row + column) =
        __floats2half2_rn(pairs[i].x * gain * scale.x + shift.x, pairs[i].y * gain * scale.y + shift.y);
  }
}

__global__ void embed_kernel(const Token* tokens, const __half* words, const __half* positions, Norm norm, States out) {
  if (own_row() >= out.rows) return;
  const Token token = tokens[own_row()];
  const auto sum = [&](unsigned column) {
    const float2 word = pair_at(words, static_cast<std::size_t>(token.id) * out.width + column);
    const float2 place = pair_at(positions, token.position * out.width + column);
    return float2{word.x + place.x, word.y + place.y};
  };
  normalise_row(sum, norm, out);
}

__global__ void normalise_kernel(States states, Norm norm) {
  if (own_row() >= states.rows) return;
  const std::size_t start = static_cast<std::size_t>(own_row()) * states.width;
  normalise_row([&](unsigned column) { return pair_at(states.values, start + column); }, norm, states);
}

__global__ void average_kernel(States states, const Sequence* sequences, float* means) {
  const Sequence sequence = sequences[blockIdx.x];
  if (sequence.length == 0) return;
  const unsigned column = threadIdx.x * 2;
  float2 sum{};
  for (std::size_t row = sequence.start; row < sequence.start + sequence.length; ++row) {
    const float2 pair = pair_at(states.values, row * states.width + column);
    sum = {sum.x + pair.x, sum.y + pair.y};
  }
  const auto count = static_cast<float>(sequence.length);
  *reinterpret_cast<float2*>(means + blockIdx.x * states.width + column) = {sum.x / count, sum.y / count};
}

unsigned blocks_for(States states) { return (states.rows + rows_a_block - 1) / rows_a_block; }

}  // namespace

void embed(const Token* tokens, const __half* words, const __half* positions, Norm norm, States out,
           cudaStream_t stream) {
  launch(embed_kernel, blocks_for(out), rows_a_block * 32, stream, tokens, words, positions, norm, out);
}

void normalise(States states, Norm norm, cudaStream_t stream) {
  launch(normalise_kernel, blocks_for(states), rows_a_block * 32, stream, states, norm);
}

void average(States states, const Sequence* sequences, unsigned count, float* means, cudaStream_t stream) {
  launch(average_kernel, count, states.width / 2, stream, states, sequences, means);
}

}  // namespace linegate::gpu
