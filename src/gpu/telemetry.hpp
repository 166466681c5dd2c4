#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace linegate::gpu {

struct MemoryUse {
  std::uint64_t total_bytes = 0;
  std::uint64_t used_bytes = 0;
};

/// A MIG slice. Power and utilisation are known only for the whole card.
struct Slice {
  std::string uuid;  // "MIG-...", as CUDA_VISIBLE_DEVICES takes it.
  std::string name;
  unsigned compute_slices = 0;
  unsigned multiprocessors = 0;
  std::optional<MemoryUse> memory;
};

/// What a card cannot report, or this user may not read, is absent.
struct Card {
  unsigned index = 0;
  std::string uuid;  // "GPU-...".
  std::string name;
  std::optional<MemoryUse> memory;
  std::optional<unsigned> busy_percent;
  std::optional<unsigned> milliwatts;
  std::optional<std::uint64_t> millijoules;  // Since the driver was loaded.
  std::optional<bool> mig_enabled;
  std::vector<Slice> slices;
};

/// Reads NVIDIA's management library, which comes with the driver and is loaded at run time. It changes nothing.
class Telemetry {
 public:
  explicit Telemetry(const char* library = "libnvidia-ml.so.1");
  ~Telemetry();

  /// Why there is no reading, as on a machine with no driver. Empty if there is one.
  [[nodiscard]] const std::string& absence() const noexcept { return absence_; }

  /// Asks the driver, which can take milliseconds: not for an event loop. Any thread may call it.
  [[nodiscard]] std::vector<Card> cards() const;

 private:
  class Library;
  std::unique_ptr<Library> library_;
  std::string absence_;
};

}  // namespace linegate::gpu
