#include "gpu/telemetry.hpp"

#include <dlfcn.h>

#include <array>

namespace linegate::gpu {
namespace {

// The layouts of nvml.h, declared here so that a build needs no part of CUDA. The tests' stand-in uses the real header.
using Handle = struct Opaque*;
struct MemoryInfo {
  unsigned long long total, free, used;
};
struct Utilisation {
  unsigned kernels, memory;
};
struct Attributes {
  unsigned multiprocessors;
  std::array<unsigned, 5> shared_engines;
  unsigned gpu_instance_slices, compute_instance_slices;
  unsigned long long mebibytes;
};
constexpr unsigned text_bytes = 96;

}  // namespace

class Telemetry::Library {
 public:
  explicit Library(void* handle) : handle_(handle) {}
  Library(const Library&) = delete;
  ~Library() { dlclose(handle_); }

  /// Whether the driver has the function, and it succeeded.
  template <class... Args>
  bool call(const char* name, Args... args) const {
    auto* function = reinterpret_cast<int (*)(Args...)>(dlsym(handle_, name));
    return function != nullptr && function(args...) == 0;
  }

  template <class Value, class... Args>
  std::optional<Value> ask(const char* name, Args... args) const {
    Value value{};
    return call(name, args..., &value) ? std::optional{value} : std::nullopt;
  }

  std::string text(const char* name, Handle device) const {
    std::array<char, text_bytes + 1> bytes{};
    return call(name, device, bytes.data(), text_bytes) ? bytes.data() : "";
  }

  std::optional<MemoryUse> memory(Handle device) const {
    const auto info = ask<MemoryInfo>("nvmlDeviceGetMemoryInfo", device);
    if (!info) return std::nullopt;
    return MemoryUse{.total_bytes = info->total, .used_bytes = info->used};
  }

  std::vector<Slice> slices(Handle card) const {
    std::vector<Slice> found;
    const unsigned places = ask<unsigned>("nvmlDeviceGetMaxMigDeviceCount", card).value_or(0);
    for (unsigned place = 0; place < places; ++place) {
      const auto slice = ask<Handle>("nvmlDeviceGetMigDeviceHandleByIndex", card, place);
      if (!slice) continue;  // Places need not be filled in order.
      const auto attributes = ask<Attributes>("nvmlDeviceGetAttributes_v2", *slice).value_or(Attributes{});
      found.push_back({.uuid = text("nvmlDeviceGetUUID", *slice),
                       .name = text("nvmlDeviceGetName", *slice),
                       .compute_slices = attributes.compute_instance_slices,
                       .multiprocessors = attributes.multiprocessors,
                       .memory = memory(*slice)});
    }
    return found;
  }

  Card card(unsigned index, Handle device) const {
    Card card{.index = index,
              .uuid = text("nvmlDeviceGetUUID", device),
              .name = text("nvmlDeviceGetName", device),
              .memory = memory(device),
              .milliwatts = ask<unsigned>("nvmlDeviceGetPowerUsage", device),
              .millijoules = ask<unsigned long long>("nvmlDeviceGetTotalEnergyConsumption", device)};
    if (const auto use = ask<Utilisation>("nvmlDeviceGetUtilizationRates", device)) card.busy_percent = use->kernels;
    unsigned mode = 0;
    unsigned pending = 0;
    if (call("nvmlDeviceGetMigMode", device, &mode, &pending)) card.mig_enabled = mode == 1;
    if (mode == 1) card.slices = slices(device);
    return card;
  }

 private:
  void* handle_;
};

Telemetry::Telemetry(const char* library) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    absence_ = dlerror();
    return;
  }
  library_ = std::make_unique<Library>(handle);
  if (library_->call("nvmlInit_v2")) return;
  library_.reset();
  absence_ = std::string{library} + " could not reach NVIDIA's driver";
}

Telemetry::~Telemetry() {
  if (library_) library_->call("nvmlShutdown");
}

std::vector<Card> Telemetry::cards() const {
  std::vector<Card> found;
  const unsigned count = library_ ? library_->ask<unsigned>("nvmlDeviceGetCount_v2").value_or(0) : 0;
  for (unsigned index = 0; index < count; ++index) {
    const auto device = library_->ask<Handle>("nvmlDeviceGetHandleByIndex_v2", index);
    if (device) found.push_back(library_->card(index, *device));
  }
  return found;
}

}  // namespace linegate::gpu
