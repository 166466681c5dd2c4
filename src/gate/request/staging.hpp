#pragma once

#include "fabric/relay/refusal.hpp"
#include "gate/request/phases.hpp"

/// A request's body and the spool.
namespace linegate::request {

using relay::error_of;
[[nodiscard]] dialect::Error error_of(spool::Trouble trouble);
[[nodiscard]] spool::Owner owner_of(Request& request) noexcept;

/// The body phase, for a body that may be large.
loop::Task<Expected<std::string_view, dialect::Error>> receive(Request& request, http::Exchange& exchange);

/// Whether its line's memory has no room for the body. Otherwise the next two have nothing to do.
[[nodiscard]] bool needs_spool(Request& request) noexcept;
/// Before a wait. Afterwards the bytes that the facts point to may read as zeros, though every size stays right.
loop::Task<Passed> park(Request& request);
/// Before those bytes are read again.
loop::Task<Passed> recall(Request& request);

}  // namespace linegate::request
