#include "gpu/cuda/product.hpp"

namespace linegate::gpu {
namespace {

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Failure{std::string{"cuBLASLt failed: "} + cublasLtGetStatusString(status)};
}

cublasLtMatrixLayoutOpaque_t layout_of(unsigned rows, unsigned columns) {
  cublasLtMatrixLayoutOpaque_t layout{};
  check_blas(cublasLtMatrixLayoutInit(&layout, CUDA_R_16F, rows, columns, rows));
  return layout;
}

}  // namespace

Multiplier::Multiplier() {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle));
  handle_.reset(handle);
}

void Multiplier::apply(const Linear& linear, const __half* input, unsigned rows, Ending ending, __half* output,
                       char* scratch, cudaStream_t stream) const {
  cublasLtMatmulDescOpaque_t product{};
  check_blas(cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check_blas(
        cublasLtMatmulDescSetAttribute(&product, attribute, static_cast<const void*>(&value), sizeof(decltype(value))));
  };
  // cuBLAS keeps matrices by column, so it sees each of ours transposed.
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE,
      ending == Ending::store_gelu ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, linear.bias);
  auto weights = layout_of(linear.inputs, linear.outputs);
  auto inputs = layout_of(linear.inputs, rows);
  auto outputs = layout_of(linear.outputs, rows);
  const float one = 1;
  const float kept = ending == Ending::add_to_output ? 1 : 0;
  check_blas(cublasLtMatmul(handle_.get(), &product, &one, linear.weight, &weights, input, &inputs, &kept, output,
                            &outputs, output, &outputs, nullptr, scratch, scratch_bytes, stream));
}

}  // namespace linegate::gpu
