#pragma once

#include <array>

#include "common/base/scrub.hpp"

namespace linegate {

/// Parsers and ciphers leave pieces of their input on the stack. This reaches past libuv's own 16 KB frame to the
/// deepest call that a request makes.
[[gnu::noinline]] inline void scrub_stack() noexcept {
  std::array<char, 48 * 1024> below;
  scrub(below.data(), below.size());
}

}  // namespace linegate
