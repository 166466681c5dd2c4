// cuBLASLt's product of half-precision matrices, with its bias and its GELU, which is the tanh form.

#include <cublasLt.h>

#include <cmath>
#include <machine.cuh>
#include <numbers>
#include <numeric>
#include <vector>

struct cublasLtContext {};

namespace {

struct Layout {
  std::uint64_t rows, columns, stride;
};

struct Product {
  cublasOperation_t left = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const __half* bias = nullptr;
};

std::vector<float> floats_of(const void* matrix, const Layout& layout) {
  const auto* halves = static_cast<const __half*>(matrix);
  return {halves, halves + layout.stride * layout.columns};
}

float gelu(float x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<float>) * (x + 0.044715F * x * x * x)));
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t) { return "the stand-in refused"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, std::size_t, cudaDataType type,
                                                 std::uint64_t rows, std::uint64_t columns, std::int64_t stride) {
  new (layout) Layout{rows, columns, static_cast<std::uint64_t>(stride)};
  return type == CUDA_R_16F ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t product, std::size_t, cublasComputeType_t,
                                               cudaDataType_t) {
  new (product) Product;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              std::size_t bytes) {
  const auto set = [&](auto& field) {
    if (bytes != sizeof(decltype(field))) return CUBLAS_STATUS_INVALID_VALUE;
    std::memcpy(static_cast<void*>(&field), value, bytes);
    return CUBLAS_STATUS_SUCCESS;
  };
  auto& product = *reinterpret_cast<Product*>(description);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return set(product.left);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return set(product.epilogue);
  return attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER ? set(product.bias) : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t description, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  const auto product = *reinterpret_cast<Product*>(description);
  const auto left = *reinterpret_cast<Layout*>(a_layout);
  const auto right = *reinterpret_cast<Layout*>(b_layout);
  const auto out = *reinterpret_cast<Layout*>(d_layout);
  if (product.left != CUBLAS_OP_T) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (left.rows != right.rows || left.columns != out.rows || right.columns != out.columns ||
      reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const float scale = *static_cast<const float*>(alpha);
  const float kept = *static_cast<const float*>(beta);
  linegate::gpu::enqueue(stream, [=] {
    std::memset(workspace, 1, workspace_bytes);
    const auto lefts = floats_of(a, left);
    const auto rights = floats_of(b, right);
    for (std::uint64_t column = 0; column < out.columns; ++column) {
      for (std::uint64_t row = 0; row < out.rows; ++row) {
        const float* from = &lefts[row * left.stride];
        const std::uint64_t at = column * out.stride + row;
        float sum = scale * std::transform_reduce(from, from + left.rows, &rights[column * right.stride], 0.0F);
        if (kept != 0) sum += kept * __half2float(static_cast<const __half*>(c)[at]);
        if ((product.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) sum += __half2float(product.bias[row]);
        static_cast<__half*>(d)[at] = (product.epilogue & CUBLASLT_EPILOGUE_GELU) != 0 ? gelu(sum) : sum;
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
