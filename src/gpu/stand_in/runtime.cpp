// The part of CUDA's runtime that we call, compiled against NVIDIA's header.

#include <algorithm>
#include <atomic>
#include <machine.cuh>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "gpu/stand_in/card.hpp"

using Work = std::vector<std::function<void()>>;

struct CUstream_st {
  Work work;
  std::size_t done = 0;
  std::size_t recording_from = 0;

  void run_to(std::size_t end) {
    while (done < end) std::exchange(work[done++], {})();
  }
};
struct CUevent_st {
  cudaStream_t stream = nullptr;
  std::size_t position = 0;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};
struct CUmemPoolHandle_st {
  std::size_t limit;
  std::size_t used = 0;
};

namespace {

struct Allocation {
  std::size_t bytes;
  bool is_pinned;
  cudaMemPool_t pool;
};
std::mutex mutex;
std::map<void*, Allocation> allocations;
std::size_t freed_residue = 0;
std::atomic<bool> scrub_fails = false;
thread_local cudaError_t last_error = cudaSuccess;
constexpr std::align_val_t alignment{256};

std::size_t residue_in(const void* memory, std::size_t bytes) {
  const std::span all{static_cast<const char*>(memory), bytes};
  return bytes - std::ranges::count(all, 0);
}

template <class Value>
cudaError_t give(Value* out, std::type_identity_t<Value> value) {
  *out = value;
  return cudaSuccess;
}

cudaError_t drop(auto* handle) {
  delete handle;
  return cudaSuccess;
}

cudaError_t allocate(void** out, Allocation allocation) {
  const std::lock_guard guard{mutex};
  if (allocation.pool != nullptr) {
    if (allocation.bytes > allocation.pool->limit - allocation.pool->used)
      return last_error = cudaErrorMemoryAllocation;
    allocation.pool->used += allocation.bytes;
  }
  *out = std::memset(::operator new(allocation.bytes, alignment), 0, allocation.bytes);
  allocations[*out] = allocation;
  return cudaSuccess;
}

}  // namespace

namespace linegate::gpu {

void enqueue(cudaStream_t stream, std::function<void()> work) { stream->work.push_back(std::move(work)); }

std::size_t card::residue() {
  const std::lock_guard guard{mutex};
  std::size_t bytes = freed_residue;
  for (const auto& [address, allocation] : allocations) {
    if (allocation.is_pinned) bytes += residue_in(address, allocation.bytes);
  }
  return bytes;
}

void card::fail_next_scrub() { scrub_fails = true; }

}  // namespace linegate::gpu

using linegate::gpu::enqueue;

const char* cudaGetErrorString(cudaError_t /*error*/) { return "the stand-in refused"; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  std::ranges::fill(properties->uuid.bytes, 0x11);
  properties->totalGlobalMem = 1 << 30;
  return give(&properties->major, 9);
}

cudaError_t cudaMalloc(void** out, std::size_t bytes) { return allocate(out, {bytes, false, nullptr}); }
cudaError_t cudaHostAlloc(void** out, std::size_t bytes, unsigned) { return allocate(out, {bytes, true, nullptr}); }

cudaError_t cudaMallocFromPoolAsync(void** out, std::size_t bytes, cudaMemPool_t pool, cudaStream_t) {
  return allocate(out, {bytes, false, pool});
}

cudaError_t cudaFree(void* address) {
  const std::lock_guard guard{mutex};
  const Allocation allocation = allocations.extract(address).mapped();
  if (allocation.pool != nullptr) {
    allocation.pool->used -= allocation.bytes;
    freed_residue += residue_in(address, allocation.bytes);
  }
  ::operator delete(address, alignment);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) { return cudaFree(address); }

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  enqueue(stream, [=] { cudaFree(address); });
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return give(pool, new CUmemPoolHandle_st{properties->maxSize});
}
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return drop(pool); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, std::size_t) { return cudaSuccess; }

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void* value) {
  const std::lock_guard guard{mutex};
  return give(static_cast<std::uint64_t*>(value), pool->used);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  enqueue(stream, [=] { std::memset(to, value, value == 0 && scrub_fails.exchange(false) ? bytes - 1 : bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return give(stream, new CUstream_st); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return drop(stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  stream->run_to(stream->work.size());
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return give(event, new CUevent_st); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return drop(event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return give(event, {stream, stream->work.size()});
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->stream != nullptr) event->stream->run_to(event->position);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return give(&stream->recording_from, stream->work.size());
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (stream->done > stream->recording_from) return cudaErrorStreamCaptureInvalidated;
  *graph =
      new CUgraph_st{{stream->work.begin() + static_cast<std::ptrdiff_t>(stream->recording_from), stream->work.end()}};
  stream->work.resize(stream->recording_from);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* out, cudaGraph_t graph, unsigned long long) {
  return give(out, new CUgraphExec_st{graph->work});
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return drop(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return drop(graph); }

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  stream->work.insert(stream->work.end(), graph->work.begin(), graph->work.end());
  return cudaSuccess;
}
