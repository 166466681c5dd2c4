#include <machine.cuh>

#include "gpu/cuda/kernels.hpp"

namespace linegate::gpu {
namespace {

constexpr unsigned block_size = 256;
constexpr std::uint64_t bytes_a_block = 256 << 10;

__global__ void residue_kernel(const char* address, std::uint64_t bytes, unsigned* found) {
  const std::uint64_t own = static_cast<std::uint64_t>(blockIdx.x) * block_size + threadIdx.x;
  unsigned bits = own < bytes % 16 ? static_cast<unsigned char>(address[bytes - 1 - own]) : 0;
  for (std::uint64_t i = own; i < bytes / 16; i += static_cast<std::uint64_t>(gridDim.x) * block_size) {
    const uint4 words = reinterpret_cast<const uint4*>(address)[i];
    bits |= words.x | words.y | words.z | words.w;
  }
  if (bits != 0) *found = 1;
}

}  // namespace

void find_residue(const char* address, std::uint64_t bytes, unsigned* found, cudaStream_t stream) {
  launch(residue_kernel, static_cast<unsigned>(bytes / bytes_a_block + 1), block_size, stream, address, bytes, found);
}

}  // namespace linegate::gpu
