#pragma once

#include <atomic>
#include <cstdint>

namespace linegate::lockouts {

/// What the watchdog keeps beside each agent, so that an honest one's requests take no lock.
struct Standing {
  /// Set once `Lockouts` has found no lockout, and unset by one.
  std::atomic<bool> is_clear = false;
  /// For `watchdog::is_check_due`.
  std::atomic<std::uint32_t> packets_left = 0;
};

}  // namespace linegate::lockouts
