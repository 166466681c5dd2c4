// The pool's scrub of a freed block beside one memset of the same block, in turn.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "common/base/time.hpp"
#include "node/pool/memory.hpp"

int main() {
  using namespace linegate;
  using Clock = std::chrono::steady_clock;
  const auto memory = node::host_memory();
  for (const std::uint64_t bytes : {1 << 20, 16 << 20, 256 << 20}) {
    std::vector<double> ratios;
    std::vector<double> rates;
    for (int round = 0; round < 15; ++round) {
      char* block = memory->allocate(bytes, UINT64_MAX);
      std::memset(block, 'p', bytes);
      asm volatile("" : : "r"(block) : "memory");
      const Instant began = Clock::now();
      std::memset(block, 'q', bytes);
      asm volatile("" : : "r"(block) : "memory");
      const Instant set = Clock::now();
      memory->scrub_and_free(block, bytes);
      const double pass = seconds_of(Clock::now() - set) / 2;
      ratios.push_back(seconds_of(set - began) / pass);
      rates.push_back(bytes / pass / 1e9);
    }
    std::ranges::sort(ratios);
    std::ranges::sort(rates);
    fmt::print("  {:>3} MiB: {:5.1f} GB/s a pass, {:.2f}x memset ({:.2f} to {:.2f})\n", bytes >> 20, rates[7],
               ratios[7], ratios.front(), ratios.back());
  }
}
