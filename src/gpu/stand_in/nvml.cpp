// A driver with two cards, for tests: the first whole, the second split by MIG. It is compiled against NVIDIA's header.

#include <nvml.h>

#include <chrono>
#include <cstdio>

namespace {

struct Device {
  const char* uuid;
  const char* name;
  unsigned long long gibibytes;
  unsigned compute_slices;  // 0 for a card.
  bool is_split;
};

Device whole{"GPU-11111111-1111-1111-1111-111111111111", "NVIDIA H100 80GB HBM3", 80, 0, false};
Device split{"GPU-22222222-2222-2222-2222-222222222222", "NVIDIA H100 80GB HBM3", 80, 0, true};
Device large{"MIG-33333333-3333-3333-3333-333333333333", "NVIDIA H100 80GB HBM3 MIG 3g.40gb", 40, 3, false};
Device small{"MIG-44444444-4444-4444-4444-444444444444", "NVIDIA H100 80GB HBM3 MIG 1g.10gb", 10, 1, false};
constexpr unsigned watts = 350;

const Device& of(nvmlDevice_t handle) { return *reinterpret_cast<const Device*>(handle); }

template <class Value>
nvmlReturn_t give(Value* out, Value value) {
  *out = value;
  return NVML_SUCCESS;
}

nvmlReturn_t give_device(nvmlDevice_t* out, Device& device) {
  return give(out, reinterpret_cast<nvmlDevice_t>(&device));
}

nvmlReturn_t give_text(char* out, unsigned room, const char* text) {
  return std::snprintf(out, room, "%s", text) < static_cast<int>(room) ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() { return NVML_SUCCESS; }
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) { return give(count, 2U); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return index < 2 ? give_device(device, index == 0 ? whole : split) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned room) {
  return give_text(uuid, room, of(device).uuid);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned room) {
  return give_text(name, room, of(device).name);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  const unsigned long long total = of(device).gibibytes << 30;
  return give(memory, {.total = total, .free = total / 4 * 3, .used = total / 4});
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* use) {
  return of(device).is_split ? NVML_ERROR_NOT_SUPPORTED : give(use, {.gpu = 62, .memory = 17});
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t, unsigned* milliwatts) { return give(milliwatts, watts * 1000); }

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t, unsigned long long* millijoules) {
  const auto up = std::chrono::steady_clock::now().time_since_epoch();
  return give<unsigned long long>(millijoules, up / std::chrono::milliseconds{1} * watts);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* now, unsigned* pending) {
  *pending = NVML_DEVICE_MIG_ENABLE;
  return give<unsigned>(now, of(device).is_split ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t, unsigned* count) { return give(count, 7U); }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t card, unsigned index, nvmlDevice_t* slice) {
  if (!of(card).is_split || (index != 0 && index != 5)) return NVML_ERROR_NOT_FOUND;
  return give_device(slice, index == 0 ? large : small);
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t* attributes) {
  const unsigned slices = of(device).compute_slices;
  return give(attributes, {.multiprocessorCount = slices == 3 ? 60U : 16U,
                           .gpuInstanceSliceCount = 7,
                           .computeInstanceSliceCount = slices,
                           .memorySizeMB = of(device).gibibytes << 10});
}
