#pragma once

#include "guard/bus/watchdog.hpp"
#include "guard/loop/config.hpp"
#include "guard/record/recorder.hpp"

namespace linegate::control {

/// Why the guard is stopped.
struct Stop {
  guard::Cause cause = guard::Cause::none;
  int joint = -1;
  bus::Alarm alarm;  // When it came from outside the step.
};

enum class Reset : std::uint8_t { done, not_stopped, fault_stands, still_moving };

/// One control cycle with no I/O: the watchdog, then the recorded step. `run` and `chaos` both turn this.
class Supervisor {
 public:
  struct Inputs {
    bus::Moment now;
    guard::Command command;
    guard::State state;  // A driver's newest, or empty. Unused when the state comes from a bus.
    std::uint64_t memory_bytes = 0;
    bus::Alarm alarm;  // From the process around this.
    double damping = 1;
    bool reset = false;
  };
  struct Outputs {
    guard::Result result;
    guard::State state;
    Reset reset = Reset::not_stopped;
    bool incident = false;  // A stop began in this cycle.
  };

  /// Both must outlive it.
  Supervisor(const Config& config, record::Recorder& recorder);

  /// Nothing until the state is known and every message has been heard: there is no safe command before that.
  [[nodiscard]] std::optional<Outputs> cycle(const Inputs& inputs) noexcept;
  /// Goes on from where another guard has got to.
  void take_over(std::span<const std::byte> memory) noexcept;

  [[nodiscard]] bus::Watchdog& watchdog() noexcept { return watchdog_; }
  [[nodiscard]] const guard::Guard& guard() const noexcept { return guard_; }
  [[nodiscard]] const std::optional<Stop>& stop() const noexcept { return stop_; }
  /// The fault that stands now, latched or not.
  [[nodiscard]] const bus::Alarm& standing() const noexcept { return standing_; }

  /// Scrubs the guard's memory and the state. No cycle may follow.
  void erase();

 private:
  [[nodiscard]] guard::State state_at(const Inputs& inputs) noexcept;

  const Config& config_;
  record::Recorder& recorder_;
  bus::Watchdog watchdog_;
  guard::Guard guard_;
  std::vector<double> positions_, velocities_;
  std::optional<Stop> stop_;
  bus::Alarm standing_;
  bool started_ = false;
};

/// Overwrites all that a guard remembers, with 0xAA and then 0x00.
void scrub_guard(guard::Guard& guard);

}  // namespace linegate::control
