#pragma once

#include <string>
#include <vector>

#include "common/base/expected.hpp"
#include "gpu/device.hpp"
#include "node/pool/memory.hpp"

namespace linegate::node {

/// The memory of a card or a MIG slice. If the card fails, or a scrub does not read back, the process ends: CUDA
/// recovers in no other way, and a receipt must not count what was not scrubbed.
class CardMemory final : public Memory {
 public:
  /// The failure says why CUDA cannot use it.
  [[nodiscard]] static Expected<std::unique_ptr<CardMemory>> open(const std::string& uuid, std::uint64_t ceiling);
  CardMemory(std::unique_ptr<gpu::Device> device, std::uint64_t ceiling);
  ~CardMemory() override;

  [[nodiscard]] gpu::Device& device() noexcept { return *device_; }
  /// Takes memory from under the ceiling for as long as this lasts, or gives null. It comes before any pool is made.
  [[nodiscard]] char* set_aside(std::uint64_t bytes);

  [[nodiscard]] std::string_view kind() const noexcept override { return "cuda"; }
  [[nodiscard]] bool is_host() const noexcept override { return false; }
  [[nodiscard]] std::uint64_t capacity() const override { return ceiling_ - aside_bytes_; }
  [[nodiscard]] std::uint64_t used() const override;
  [[nodiscard]] std::uint64_t footprint(std::uint64_t bytes) const noexcept override;

  [[nodiscard]] char* allocate(std::uint64_t bytes, std::uint64_t ceiling) override;
  void scrub_and_free(char* address, std::uint64_t bytes) noexcept override;
  void trim() noexcept override;
  void write(char* address, std::string_view bytes) override;
  void read(const char* address, std::span<char> into) const override;

 private:
  std::unique_ptr<gpu::Device> device_;
  std::uint64_t ceiling_;
  std::uint64_t aside_bytes_ = 0;
  std::vector<std::span<char>> aside_;
};

}  // namespace linegate::node
