#pragma once

#include <span>

#include "guard/core/config.hpp"

namespace linegate::guard {

/// The last check on a group's outgoing command. It shares no code and no state with what computed the command: it
/// takes differences of what was sent, and compares them with the limits as they were configured.
class Audit {
 public:
  Audit(const GroupConfig& group, Duration period) noexcept;

  /// `added` is what the robot adds to each value by itself, or is empty.
  [[nodiscard]] Finding check(std::span<const double> command, std::span<const double> added) const noexcept;
  void record(std::span<const double> command) noexcept;
  /// As if `command` had been sent for ever.
  void rest_at(std::span<const double> command) noexcept;

 private:
  struct Channel {
    double low, high;
    double first, second, third;  // Bounds on the differences.
    double rounding;
    double sent[3];  // Newest first.
  };

  std::array<Channel, joints_max> channels_{};
};

}  // namespace linegate::guard
