#pragma once

#include <span>

#include "common/base/buffer.hpp"

namespace linegate::node {

/// A list of tokens or activations. A prompt can be read back from those, so it lies in a `Buffer`.
template <class T>
class Numbers {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return bytes_.size() / sizeof(T); }
  [[nodiscard]] std::span<T> all() noexcept { return {reinterpret_cast<T*>(bytes_.data()), size()}; }

  void append(std::span<const T> more) {
    bytes_.append({reinterpret_cast<const char*>(more.data()), more.size_bytes()});
  }
  void push(T one) { append({&one, 1}); }
  /// Adds this many, which are not initialised.
  void extend(std::size_t count) {
    std::ignore = bytes_.room(count * sizeof(T));
    bytes_.commit(count * sizeof(T));
  }

 private:
  Buffer bytes_;
};

}  // namespace linegate::node
