#include "common/base/invariant.hpp"

#include <cstdio>
#include <cstdlib>

namespace linegate {

void invariant_broken(const char* condition, const char* file, int line) noexcept {
  std::fprintf(stderr, "%s:%d: internal error: %s does not hold\n", file, line, condition);
  std::abort();
}

}  // namespace linegate
