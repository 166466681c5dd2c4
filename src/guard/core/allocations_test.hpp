#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, std::size_t),
                                                         void (*)(const volatile void*));
#endif

namespace linegate::guard {

/// How many there have been since the first call. They are counted only under AddressSanitizer.
inline std::size_t allocations() {
  static std::size_t count = 0;
#ifdef __SANITIZE_ADDRESS__
  [[maybe_unused]] static const int installed = __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void*, std::size_t) { ++count; }, [](const volatile void*) {});
#endif
  return count;
}

}  // namespace linegate::guard
