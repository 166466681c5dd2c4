// The kernels themselves, compiled for the CPU.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "gpu/cuda/attention.cu"
#include "gpu/cuda/residue.cu"
#include "gpu/cuda/rows.cu"
// NOLINTEND(bugprone-suspicious-include)
