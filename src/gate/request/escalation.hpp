#pragma once

#include <algorithm>

#include "common/base/time.hpp"

namespace linegate::request {

/// The processor time that one loop may give to the classifier's second tier. Its own requests draw on the same
/// budget, so the second tier takes only what relaying leaves.
class EscalationBudget {
 public:
  /// `cores` is the rate at which the budget refills.
  void count_request(Instant now, double cores) noexcept {
    const auto earned = std::chrono::duration_cast<Duration>(std::min<Duration>(now - counted_, 10s) * cores);
    left_ = std::min(left_ + earned, burst);
    // A surge runs up a debt that a pause between two requests cannot clear, but a quiet fifth of a second can.
    if (left_ > -debt_max) left_ -= request_cost;
    counted_ = now;
  }

  /// Whether one prompt may escalate now. If so, `settle` follows.
  [[nodiscard]] bool reserve() noexcept {
    if (left_ < usual_cost) return false;
    left_ -= usual_cost;
    return true;
  }
  void settle(Duration took) noexcept { left_ += usual_cost - took; }

 private:
  static constexpr Duration burst = 15ms;
  static constexpr Duration debt_max = 100ms;
  static constexpr Duration request_cost = 40us;
  static constexpr Duration usual_cost = 3ms;

  Duration left_{};
  Instant counted_;
};

}  // namespace linegate::request
