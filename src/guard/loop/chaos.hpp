#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "guard/loop/config.hpp"

namespace linegate::control {

struct ChaosPlan {
  std::uint64_t nominal = 1000;
  std::uint64_t faulty = 500;
  std::uint64_t seed = 1;
};

inline constexpr std::array injection_names{"clock skew", "steering breach", "memory spike",   "CRC bit flips",
                                            "NaN",        "silence",         "frozen counter", "disagreement"};

struct ChaosReport {
  struct Kind {
    std::uint64_t injected = 0;
    std::uint64_t missed = 0;  // Not braking in time, or for another cause.
    Duration worst{};          // From the fault to the first braking command.
  };

  std::array<Kind, injection_names.size()> kinds;
  std::uint64_t nominal = 0, all_cycles = 0, unsafe_commands = 0, false_stops = 0, failed_resets = 0, unrecorded = 0;
  std::uint64_t scrubbed_bytes = 0, residue_bytes = 0;
  Duration interval{};

  [[nodiscard]] Kind total() const noexcept;
  [[nodiscard]] bool passed() const noexcept;
};

/// The configuration of examples/vehicle/vehicle.yaml, as it was when this was built.
[[nodiscard]] Expected<Config> example_vehicle();

/// Drives the example vehicle through the real supervisor, in simulated time. Each faulty cycle is one injected fault,
/// followed through braking, standstill and reset. Commands are judged by code that shares nothing with the guard.
[[nodiscard]] Expected<ChaosReport> run_chaos(const ChaosPlan& plan);

}  // namespace linegate::control
