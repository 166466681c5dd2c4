#include "fabric/classify/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

namespace linegate::classify {

Expected<void> in_parallel(std::size_t count, const std::function<Expected<void>(std::size_t)>& job) {
  cpu_set_t cores;
  const std::size_t allowed = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
  std::atomic<std::size_t> next = 0;
  std::atomic_flag failed;
  Expected<void> result;
  const auto work = [&] {
    for (std::size_t i = next++; i < count && !failed.test(); i = next++) {
      if (auto done = job(i); !done && !failed.test_and_set()) result = std::move(done);
    }
  };
  {
    std::vector<std::jthread> others;
    while (others.size() + 1 < std::min(allowed, count)) others.emplace_back(work);
    work();
  }
  return result;
}

}  // namespace linegate::classify
