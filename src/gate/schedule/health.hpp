#pragma once

#include <cstdint>

#include "common/base/time.hpp"

namespace linegate::schedule {

/// What one request or probe showed of a replica.
enum class Sign : std::uint8_t {
  none,
  served,       // It answered a request.
  faulty,       // It broke off, went silent or answered 5xx, which one bad request can also cause.
  refused,      // No connection could be made, and that was quick to learn.
  unreachable,  // No connection was made in time.
  probe_passed,
  probe_failed,
};

/// Whether a replica is ejected. It returns when it serves a request, or passes a probe after its time out.
class Health {
 public:
  void note(Sign sign, Instant now) noexcept;

  [[nodiscard]] bool ejected() const noexcept { return ejected_; }
  /// Whether trying it would probably cost a whole connection timeout.
  [[nodiscard]] bool unreachable() const noexcept { return unreachable_; }

 private:
  bool ejected_ = false;
  bool unreachable_ = false;
  std::uint32_t faults_ = 0;  // In a row, as are the next.
  std::uint32_t failed_probes_ = 0;
  Duration time_out_{};
  Instant out_until_;
};

}  // namespace linegate::schedule
