#pragma once

#include <cstdint>

#include "common/base/time.hpp"
#include "gate/schedule/report.hpp"

namespace linegate::schedule {

/// Finds how many requests an engine runs at once, so that the rest wait in the gate, where they can be put in fair
/// order. It widens while the engine takes all that it is sent, and closes to what is running when a queue stands
/// there.
class Window {
 public:
  /// The gate's own requests at the engine since the report before.
  struct Traffic {
    std::uint32_t peak = 0;
    std::uint32_t finished = 0;
  };

  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  /// Whether the engine has yet to show a queue, so that it may well run more than `size`.
  [[nodiscard]] bool is_a_guess() const noexcept { return ceiling_ == 0 && queued_reports_ == 0; }
  /// Whether another report could change the size.
  [[nodiscard]] bool is_pressed(Traffic traffic) const noexcept;
  void observe(const Report& report, Traffic traffic, Instant now) noexcept;

 private:
  void widen(const Report& report, Traffic traffic) noexcept;

  std::uint32_t size_ = 4;
  std::uint32_t step_ = 0;
  std::uint32_t ceiling_ = 0;  // The size when the last queue ended; 0 if there has been none.
  std::uint32_t queued_reports_ = 0;
  std::uint32_t running_before_ = 0;
  Duration rest_{};
  Instant rest_until_;
};

}  // namespace linegate::schedule
