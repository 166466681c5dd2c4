#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string_view>

#include "gpu/model.hpp"

namespace linegate::gpu {

/// What every call here throws when the driver refuses, or its input is not what it takes.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A model whose weights are on a device. One thread uses it at a time.
class Encoder {
 public:
  static constexpr unsigned tokens_max = 32768;
  static constexpr unsigned sequences_max = 4096;

  virtual ~Encoder() = default;

  /// The device memory that `encode` needs for its largest batch. What a batch uses is linear in its tokens.
  [[nodiscard]] virtual std::uint64_t workspace_bytes() const noexcept = 0;
  /// Takes that memory, which must outlive it, and records the graphs for small batches. It comes before `encode`.
  virtual void start(char* workspace) = 0;

  /// `tokens` holds the sequences one after another, with no padding. Writes the mean of each one's last hidden states.
  /// All that it used of the workspace and of pinned memory is scrubbed before it returns.
  virtual void encode(std::span<const std::uint32_t> tokens, std::span<const std::uint32_t> lengths,
                      std::span<float> means) = 0;
};

/// A card or a MIG slice, with a pool of its memory. Any thread may call.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual std::uint64_t capacity() const noexcept = 0;
  /// What the pool holds of the device, with what it keeps for reuse.
  [[nodiscard]] virtual std::uint64_t used() const = 0;

  /// Null if the ceiling or the device leaves no room.
  [[nodiscard]] virtual char* allocate(std::uint64_t bytes) = 0;
  /// Writes 0xAA and then 0x00 on the device, and reads it all back. If a byte is not 0, the memory is never used
  /// again.
  virtual void scrub_and_free(char* address, std::uint64_t bytes) = 0;
  virtual void trim() = 0;

  /// Both go through two pinned buffers in turn, and scrub those afterwards.
  virtual void write(char* address, std::string_view bytes) = 0;
  virtual void read(const char* address, std::span<char> into) = 0;

  /// The weights are copied, in half precision, and lie outside the pool.
  [[nodiscard]] virtual std::unique_ptr<Encoder> load_encoder(const Model& model) = 0;
};

/// `uuid` is "GPU-..." or "MIG-...". The driver holds the pool to `ceiling` bytes.
[[nodiscard]] std::unique_ptr<Device> open_device(std::string_view uuid, std::uint64_t ceiling);

}  // namespace linegate::gpu
