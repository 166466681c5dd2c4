#pragma once

#include "gate/config/config.hpp"
#include "gate/request/trail.hpp"

/// For filling in the trail of a request that did not pass through the gate.
namespace linegate::request {

/// Whether requests are counted at all.
[[nodiscard]] bool is_observed(const config::Config& config) noexcept;
/// `asked` is what follows /v1.
void note_path(Trail& trail, std::string_view asked) noexcept;

}  // namespace linegate::request
