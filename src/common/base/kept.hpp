#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "common/base/scrub.hpp"

namespace linegate {

/// A copy of payload that a tenant has asked the gate to keep beyond its request. It takes no more memory than its
/// bytes, any thread may drop it, and it is scrubbed then.
class Kept {
 public:
  Kept() = default;
  template <std::convertible_to<std::string_view> Text>
  Kept(const Text& text) {
    const std::string_view bytes = text;
    if (bytes.empty()) return;
    bytes_ = std::make_unique_for_overwrite<char[]>(bytes.size());
    size_ = bytes.copy(bytes_.get(), bytes.size());
  }
  Kept(const Kept& other) : Kept(other.view()) {}
  Kept(Kept&& other) noexcept : bytes_(std::move(other.bytes_)), size_(std::exchange(other.size_, 0)) {}
  Kept& operator=(Kept other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Kept() {
    if (bytes_) scrub(bytes_.get(), size_);
  }

  [[nodiscard]] std::string_view view() const noexcept { return {bytes_.get(), size_}; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  std::unique_ptr<char[]> bytes_;
  std::size_t size_ = 0;
};

}  // namespace linegate
