#pragma once

#include <array>

#include "gpu/cuda/runtime.hpp"

namespace linegate::gpu {

/// A stream with two pinned buffers: the CPU works on one while the card copies the other. One thread uses it at a
/// time.
class Lane {
 public:
  static constexpr std::size_t buffer_bytes = 2 << 20;

  [[nodiscard]] cudaStream_t stream() const noexcept { return stream_.get(); }

  void write(char* address, std::string_view bytes);
  void read(const char* address, std::span<char> into);
  /// Whether the memory reads as zeros after both passes.
  [[nodiscard]] bool scrub(char* address, std::uint64_t bytes);

 private:
  [[nodiscard]] char* buffer(std::size_t piece) const noexcept { return pinned_.get() + piece % 2 * buffer_bytes; }
  [[nodiscard]] ScrubAtExit scrubbing(std::size_t bytes) const noexcept;
  void mark_copied(std::size_t piece);
  void await_copied(std::size_t piece);

  Stream stream_ = make_stream();
  Pinned pinned_ = make_pinned(2 * buffer_bytes);
  std::array<Event, 2> copied_{make_event(), make_event()};
};

}  // namespace linegate::gpu
