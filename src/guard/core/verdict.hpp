#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace linegate::guard {

enum class Verdict : std::uint8_t { pass, limited, stop };

/// These numbers are part of the C ABI: add new ones at the end.
enum class Cause : std::uint8_t {
  none,
  // Why a command is limited.
  position,
  velocity,
  acceleration,
  jerk,
  torque,
  torque_rate,
  tool_speed,
  keep_in,
  keep_out,
  singularity,
  catching_up,
  no_command,
  speed,
  steering_angle,
  steering_rate,
  lateral_acceleration,
  // Why the guard has stopped.
  bad_command,
  bad_quaternion,
  bad_state,
  stale_state,
  clock,
  command_timeout,
  tracking_error,
  audit,
  requested,
  // More reasons why a command is limited.
  self_collision,
  other_arm,
};

inline constexpr std::array verdict_names{"pass", "limited", "stop"};
inline constexpr std::array cause_names{"none",
                                        "position",
                                        "velocity",
                                        "acceleration",
                                        "jerk",
                                        "torque",
                                        "torque_rate",
                                        "tool_speed",
                                        "keep_in",
                                        "keep_out",
                                        "singularity",
                                        "catching_up",
                                        "no_command",
                                        "speed",
                                        "steering_angle",
                                        "steering_rate",
                                        "lateral_acceleration",
                                        "bad_command",
                                        "bad_quaternion",
                                        "bad_state",
                                        "stale_state",
                                        "clock",
                                        "command_timeout",
                                        "tracking_error",
                                        "audit",
                                        "requested",
                                        "self_collision",
                                        "other_arm"};
static_assert(cause_names.size() == static_cast<std::size_t>(Cause::other_arm) + 1);

constexpr const char* name_of(Verdict verdict) noexcept { return verdict_names[static_cast<std::size_t>(verdict)]; }
constexpr const char* name_of(Cause cause) noexcept { return cause_names[static_cast<std::size_t>(cause)]; }

/// Whether a command is limited because something would touch.
constexpr bool is_contact(Cause cause) noexcept {
  return cause == Cause::keep_out || cause == Cause::self_collision || cause == Cause::other_arm;
}

/// What stands in a command's way, if anything.
struct Finding {
  constexpr Finding(Cause why = Cause::none) noexcept : cause(why) {}
  constexpr Finding(Cause why, std::size_t where) noexcept : cause(why), joint(static_cast<std::int8_t>(where)) {}
  constexpr explicit operator bool() const noexcept { return cause != Cause::none; }
  /// This one, unless it is none.
  [[nodiscard]] constexpr Finding or_else(Finding other) const noexcept { return *this ? *this : other; }

  Cause cause;
  /// The index among the outputs, or -1 when no one joint is concerned.
  std::int8_t joint = -1;
};

}  // namespace linegate::guard
