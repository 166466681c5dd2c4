#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace linegate::guard {

enum class Phase : std::uint8_t { standby, ingress, computing, audit_gate, dispatched, safe_stop };
enum class Event : std::uint8_t { cycle, accepted, computed, approved, fault, reset };

inline constexpr std::array phase_names{"STANDBY", "INGRESS", "COMPUTING", "AUDIT_GATE", "DISPATCHED", "SAFE_STOP"};
inline constexpr std::size_t event_count = 6;

/// The whole state machine. An event that is out of place leads to SAFE_STOP, and only a reset leads out of it.
constexpr Phase phase_after(Phase phase, Event event) noexcept {
  using enum Phase;
  // clang-format off
  constexpr Phase table[phase_names.size()][event_count] = {
      //                cycle      accepted   computed    approved    fault      reset
      /* standby    */ {ingress,   safe_stop, safe_stop,  safe_stop,  safe_stop, standby},
      /* ingress    */ {safe_stop, computing, safe_stop,  safe_stop,  safe_stop, safe_stop},
      /* computing  */ {safe_stop, safe_stop, audit_gate, safe_stop,  safe_stop, safe_stop},
      /* audit_gate */ {safe_stop, safe_stop, safe_stop,  dispatched, safe_stop, safe_stop},
      /* dispatched */ {ingress,   safe_stop, safe_stop,  safe_stop,  safe_stop, standby},
      /* safe_stop  */ {safe_stop, safe_stop, safe_stop,  safe_stop,  safe_stop, standby},
  };
  // clang-format on
  return table[static_cast<std::size_t>(phase)][static_cast<std::size_t>(event)];
}

}  // namespace linegate::guard
