#pragma once

#include <string>

#include "common/base/time.hpp"

namespace linegate::watchdog {

constexpr Duration lockout_length = 168h;

/// The evidence against a stamp. It holds nothing of the prompt.
struct Violation {
  /// The member that was false: "bytes", "modality" or "domain".
  std::string member;
  std::string declared;
  std::string found;

  /// For the agent: a clause that says what was wrong.
  [[nodiscard]] std::string reason() const;

  bool operator==(const Violation&) const = default;
};

}  // namespace linegate::watchdog
