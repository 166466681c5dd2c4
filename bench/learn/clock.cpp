// Preloaded into the gate, this sets its calendar clock to the count of seconds in the file BENCH_CLOCK names.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <ctime>

extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real = reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));
  if (clock != CLOCK_REALTIME) return real(clock, time);
  static const auto* const seconds = static_cast<const std::atomic<std::int64_t>*>(
      mmap(nullptr, sizeof(std::int64_t), PROT_READ, MAP_SHARED, open(std::getenv("BENCH_CLOCK"), O_RDONLY), 0));
  *time = {seconds->load(), 0};
  return 0;
}
