#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "gate/request/snapshot.hpp"

namespace linegate::request {

/// The backends that a request may still go on to, in order.
class Fallbacks {
 public:
  Fallbacks() noexcept {}  // Leaves the array unwritten: most requests have none.

  void push(const Backend& backend) noexcept { backends_[end_++] = &backend; }
  [[nodiscard]] const Backend* pop() noexcept { return backends_[begin_++]; }

  [[nodiscard]] std::size_t size() const noexcept { return end_ - begin_; }
  [[nodiscard]] const Backend* const* begin() const noexcept { return backends_.data() + begin_; }
  [[nodiscard]] const Backend* const* end() const noexcept { return backends_.data() + end_; }

 private:
  std::array<const Backend*, config::fallbacks_max> backends_;
  std::uint8_t begin_ = 0;
  std::uint8_t end_ = 0;
};

/// Which backend last answered each tool loop that came as `auto`. It keeps hashes only, and its size is fixed: a new
/// loop may take an old one's place. Any thread may call.
class ToolLoops {
 public:
  void remember(std::uint64_t loop, const Backend& backend) noexcept;
  /// Null if the loop is not known, or its backend is gone.
  [[nodiscard]] const Backend* find(std::uint64_t loop, const Snapshot& snapshot) const noexcept;

 private:
  std::array<std::atomic<std::uint64_t>, 1 << 16> entries_{};
};

}  // namespace linegate::request
