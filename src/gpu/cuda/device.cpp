#include <algorithm>
#include <cstdio>
#include <mutex>
#include <vector>

#include "gpu/cuda/encoder.hpp"
#include "gpu/cuda/lane.hpp"

namespace linegate::gpu {
namespace {

constexpr std::uint64_t kept_bytes_max = 512 << 20;

/// As NVML writes it, less the "GPU-" or "MIG-".
std::string uuid_of(const cudaDeviceProp& properties) {
  std::string text;
  for (unsigned i = 0; i < sizeof properties.uuid.bytes; ++i) {
    std::array<char, 4> digits{};
    const char* dash = i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "";
    std::snprintf(digits.data(), digits.size(), "%s%02x", dash, static_cast<unsigned char>(properties.uuid.bytes[i]));
    text += digits.data();
  }
  return text;
}

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, std::uint64_t capacity, std::uint64_t ceiling) : ordinal_(ordinal), capacity_(capacity) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = ordinal;
    properties.maxSize = std::min(ceiling, capacity);
    cudaMemPool_t pool = nullptr;
    check(cudaMemPoolCreate(&pool, &properties), "make a memory pool");
    pool_.reset(pool);
    std::uint64_t kept = kept_bytes_max;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "set up the memory pool");
  }

  [[nodiscard]] std::uint64_t capacity() const noexcept override { return capacity_; }

  [[nodiscard]] std::uint64_t used() const override {
    std::uint64_t bytes = 0;
    check(cudaMemPoolGetAttribute(pool_.get(), cudaMemPoolAttrReservedMemCurrent, &bytes), "measure the memory pool");
    return bytes;
  }

  [[nodiscard]] char* allocate(std::uint64_t bytes) override {
    void* address = nullptr;
    with_lane([&](Lane& lane) {
      if (cudaMallocFromPoolAsync(&address, bytes, pool_.get(), lane.stream()) == cudaSuccess) {
        finish(lane.stream());
      } else if (const cudaError_t status = cudaGetLastError(); status != cudaErrorMemoryAllocation) {
        check(status, "allocate");
      }
    });
    return static_cast<char*>(address);
  }

  void scrub_and_free(char* address, std::uint64_t bytes) override {
    with_lane([&](Lane& lane) {
      if (!lane.scrub(address, bytes)) throw Failure{"device memory did not read back as zeros after its scrub"};
      check(cudaFreeAsync(address, lane.stream()), "free memory");
      finish(lane.stream());
    });
  }

  void trim() override { check(cudaMemPoolTrimTo(pool_.get(), 0), "trim the memory pool"); }

  void write(char* address, std::string_view bytes) override {
    with_lane([&](Lane& lane) { lane.write(address, bytes); });
  }

  void read(const char* address, std::span<char> into) override {
    with_lane([&](Lane& lane) { lane.read(address, into); });
  }

  [[nodiscard]] std::unique_ptr<Encoder> load_encoder(const Model& model) override {
    return make_encoder(ordinal_, model);
  }

 private:
  /// There are as many lanes as there have been callers at once. One that failed is not used again.
  void with_lane(auto use) {
    check(cudaSetDevice(ordinal_), "choose the device");
    std::unique_lock lock{mutex_};
    if (idle_lanes_.empty()) idle_lanes_.emplace_back();
    Lane lane = std::move(idle_lanes_.back());
    idle_lanes_.pop_back();
    lock.unlock();
    use(lane);
    lock.lock();
    idle_lanes_.push_back(std::move(lane));
  }

  int ordinal_;
  std::uint64_t capacity_;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  std::mutex mutex_;
  std::vector<Lane> idle_lanes_;
};

}  // namespace

std::unique_ptr<Device> open_device(std::string_view uuid, std::uint64_t ceiling) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a device");
  std::string seen;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, ordinal), "describe a device");
    const std::string own = uuid_of(properties);
    seen += " " + own;
    if (!uuid.ends_with(own)) continue;
    if (properties.major < 8)
      throw Failure{std::string{properties.name} + " is older than Ampere, which the kernels need"};
    check(cudaSetDevice(ordinal), "choose the device");
    return std::make_unique<CudaDevice>(ordinal, properties.totalGlobalMem, ceiling);
  }
  throw Failure{"CUDA does not see " + std::string{uuid} + "; check CUDA_VISIBLE_DEVICES. It sees:" + seen};
}

}  // namespace linegate::gpu
