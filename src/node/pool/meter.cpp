#include "node/pool/meter.hpp"

#include <algorithm>

namespace linegate::node {

std::optional<Instant> Meter::book(std::uint64_t tenant, std::uint64_t bytes, std::uint64_t bytes_a_second, Instant now,
                                   Instant deadline) {
  // No one request shuts its tenant out for longer.
  constexpr double seconds_max = 3600;
  const std::chrono::duration<double> cost{std::min(static_cast<double>(bytes) / bytes_a_second, seconds_max)};
  const std::lock_guard guard{mutex_};
  Instant& paid_at = paid_at_[tenant];
  const Instant start = std::max(now, paid_at - burst);
  if (start > deadline) return {};
  paid_at = std::max(now, paid_at) + std::chrono::duration_cast<Duration>(cost);
  return start;
}

}  // namespace linegate::node
