#pragma once

#include <cstdint>
#include <optional>

#include "fabric/dialect/request.hpp"
#include "fabric/protocol/outline.hpp"

/// A body that goes past the gate is admitted on its outline. A client writes that, and a node checks it, by these.
namespace linegate::watchdog {

/// Whether requests of this kind can. The others need what only the gate has: the owners of stored responses.
[[nodiscard]] constexpr bool can_flow(dialect::Endpoint endpoint) noexcept {
  return endpoint != dialect::Endpoint::responses && endpoint != dialect::Endpoint::count_tokens;
}

/// Nothing for a request that the gate must read for itself.
[[nodiscard]] std::optional<protocol::Outline> outline_of(const dialect::RequestFacts& facts);

/// Facts that are as large as the outline says. Their body reads as zeros, and they have no model and no prompt.
[[nodiscard]] dialect::RequestFacts facts_in(const protocol::Outline& outline, dialect::Endpoint endpoint,
                                             std::uint64_t bytes);

/// Whether what was admitted for `outline` and `bytes` is enough for the body that came. It is no offence if not.
[[nodiscard]] bool covers(const protocol::Outline& outline, std::uint64_t bytes, const dialect::RequestFacts& facts);

/// The most that `bytes` can be.
constexpr std::uint64_t outlined_bytes_max = 1 << 30;

}  // namespace linegate::watchdog
