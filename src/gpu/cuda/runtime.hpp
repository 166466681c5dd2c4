#pragma once

#include <cuda_runtime_api.h>

#include <cstring>
#include <memory>
#include <string>
#include <type_traits>

#include "gpu/device.hpp"

/// Owners for what CUDA's runtime hands out.
namespace linegate::gpu {

inline void check(cudaError_t status, const char* doing) {
  if (status != cudaSuccess) throw Failure{std::string{"CUDA failed to "} + doing + ": " + cudaGetErrorString(status)};
}

template <auto destroy>
struct Destroyer {
  void operator()(auto* handle) const noexcept { destroy(handle); }
};
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Pinned = Owned<char*, cudaFreeHost>;
using Resident = Owned<char*, cudaFree>;

inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  return Stream{stream};
}

inline Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
  return Event{event};
}

inline Pinned make_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault), "pin memory");
  return Pinned{static_cast<char*>(memory)};
}

inline Resident make_resident(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "allocate");
  return Resident{static_cast<char*>(memory)};
}

inline void copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy");
}

inline void finish(cudaStream_t stream) { check(cudaStreamSynchronize(stream), "finish its work"); }

inline void scrub_on_device(char* address, std::size_t bytes, cudaStream_t stream) {
  for (const int pass : {0xAA, 0x00}) check(cudaMemsetAsync(address, pass, bytes, stream), "scrub");
}

/// Scrubs pinned memory at the end of a scope, however that ends, once the stream has stopped copying.
struct ScrubAtExit {
  cudaStream_t stream;
  char* memory;
  std::size_t bytes;

  ~ScrubAtExit() {
    cudaStreamSynchronize(stream);
    std::memset(memory, 0xAA, bytes);
    asm volatile("" : : "r"(memory) : "memory");
    explicit_bzero(memory, bytes);
  }
};

}  // namespace linegate::gpu
