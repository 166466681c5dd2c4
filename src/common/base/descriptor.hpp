#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string_view>
#include <utility>

#include "common/base/expected.hpp"

namespace linegate {

/// Owns a file descriptor, or holds -1.
class Descriptor {
 public:
  explicit Descriptor(int raw = -1) noexcept : raw_(raw) {}
  Descriptor(Descriptor&& other) noexcept : raw_(std::exchange(other.raw_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Descriptor() {
    if (raw_ >= 0) close(raw_);
  }

  explicit operator bool() const noexcept { return raw_ >= 0; }
  [[nodiscard]] int get() const noexcept { return raw_; }

 private:
  int raw_;
};

/// "SUBJECT: what: " and the text of `errno`.
[[nodiscard]] inline tl::unexpected<std::string> system_failure(std::string_view subject, std::string_view what) {
  return failure("{}: {}: {}", subject, what, std::strerror(errno));
}

}  // namespace linegate
