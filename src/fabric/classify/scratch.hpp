#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "common/base/scrub.hpp"

namespace linegate::classify {

/// A bounded list on the stack for what is derived from a prompt. It scrubs what it held, and drops what does not fit.
template <class T, std::size_t Capacity>
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { scrub(items_.data(), (std::max(size_, most_) + 1) * sizeof(T)); }

  /// Takes `wanted` in place of a branch, which the processor could not predict.
  void push(T item, bool wanted = true) noexcept {
    items_[size_] = item;
    size_ += static_cast<std::size_t>(wanted) & static_cast<std::size_t>(size_ < Capacity);
  }
  /// Items beyond the old size are not initialised.
  void resize(std::size_t size) noexcept {
    most_ = std::max(most_, size_);
    size_ = std::min(size, Capacity);
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] T& operator[](std::size_t i) noexcept { return items_[i]; }
  [[nodiscard]] const T& operator[](std::size_t i) const noexcept { return items_[i]; }
  [[nodiscard]] std::span<T> all() noexcept { return {items_.data(), size_}; }
  [[nodiscard]] std::span<const T> all() const noexcept { return {items_.data(), size_}; }

 private:
  std::size_t size_ = 0;
  std::size_t most_ = 0;
  alignas(64) std::array<T, Capacity + 1> items_;
};

}  // namespace linegate::classify
