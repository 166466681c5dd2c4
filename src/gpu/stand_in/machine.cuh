#pragma once

#include <cuda_fp16.h>

#include <cstdint>
#include <functional>

#include "gpu/cuda/runtime.hpp"

// Lets the kernels compile as C++ and run on the CPU, for tests. Blocks run one at a time, and each thread is a fibre.
#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)

extern uint3 threadIdx, blockIdx;
extern dim3 gridDim;

void __syncthreads();
float __shfl_xor_sync(unsigned lanes, float value, int distance);
/// The copy is made only when it is waited for.
void __pipeline_memcpy_async(void* to, const void* from, std::size_t bytes);
void __pipeline_commit();
void __pipeline_wait_prior(std::size_t batches_left);

namespace linegate::gpu {

/// Work runs only when its stream is waited for, so that a missing wait shows.
void enqueue(cudaStream_t stream, std::function<void()> work);
void run_grid(dim3 blocks, unsigned threads, const std::function<void()>& kernel);

template <class... Parameters>
void launch(void (*kernel)(Parameters...), dim3 blocks, unsigned threads, cudaStream_t stream,
            std::type_identity_t<Parameters>... arguments) {
  enqueue(stream, [=] { run_grid(blocks, threads, [&] { kernel(arguments...); }); });
}

void load_matrices(std::uint32_t (&out)[4], const void* row);
void load_matrices_transposed(std::uint32_t (&out)[4], const void* row);
void multiply_add(float (&sum)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1);

}  // namespace linegate::gpu
