#pragma once

#include <cublasLt.h>

#include "gpu/cuda/kernels.hpp"
#include "gpu/cuda/runtime.hpp"

namespace linegate::gpu {

/// A linear layer on the device, with a row of `inputs` weights for each output.
struct Linear {
  const __half* weight;
  const __half* bias;
  unsigned inputs;
  unsigned outputs;
};

/// The large products, through cuBLASLt. Each adds the bias, and does the rest of its `Ending`, in the same kernel.
class Multiplier {
 public:
  enum class Ending : std::uint8_t { store, store_gelu, add_to_output };
  static constexpr std::size_t scratch_bytes = 1 << 20;

  Multiplier();

  void apply(const Linear& linear, const __half* input, unsigned rows, Ending ending, __half* output, char* scratch,
             cudaStream_t stream) const;

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace linegate::gpu
