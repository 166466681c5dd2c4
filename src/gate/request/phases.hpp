#pragma once

#include "gate/request/request.hpp"

/// The phases of a request, in order. Each either lets it go on or says why not.
namespace linegate::request {

using Passed = Expected<void, dialect::Error>;

template <class... Args>
[[nodiscard]] auto refusal(const dialect::ErrorKind& kind, fmt::format_string<Args...> text, Args&&... args) {
  return unexpected(dialect::Error{kind, fmt::format(text, std::forward<Args>(args)...)});
}

/// Finds the destination, and checks that the agent may go there.
loop::Task<Passed> label(Request& request);

/// Takes the hold, waiting behind the tenant's other holds if need be.
loop::Task<Passed> admit(Request& request);

/// Sends the request to its backend, and ends with `finish`.
loop::Task<> forward(Request& request);

/// Settles the hold for an attempt that took `took`, and then lets the end of the reply go.
loop::Task<> finish(Request& request, relay::Attempt& attempt, const relay::Target& target, Duration took);

}  // namespace linegate::request
