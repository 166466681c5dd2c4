#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "common/base/time.hpp"

namespace linegate::node {

/// Holds each tenant's memory traffic to its rate. Work starts once the tenant's earlier work is paid for, so it waits
/// holding nothing, and then runs at full speed. It reads no clock. Any thread may call.
class Meter {
 public:
  /// What a tenant that was idle may take at once, as time at its rate.
  static constexpr Duration burst = 100ms;

  /// Books `bytes`, and says when they may start. Nothing, and no booking, if that is after `deadline`.
  [[nodiscard]] std::optional<Instant> book(std::uint64_t tenant, std::uint64_t bytes, std::uint64_t bytes_a_second,
                                            Instant now, Instant deadline);

 private:
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, Instant> paid_at_;
};

}  // namespace linegate::node
