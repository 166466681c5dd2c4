#pragma once

namespace linegate {
[[noreturn]] void invariant_broken(const char* condition, const char* file, int line) noexcept;
}  // namespace linegate

/// For our own mistakes: no input should reach one. It stays on in release builds.
#define INVARIANT(condition) ((condition) ? void() : ::linegate::invariant_broken(#condition, __FILE__, __LINE__))
