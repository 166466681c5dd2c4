#pragma once

#include <cstdint>
#include <optional>

#include "common/http/exchange.hpp"
#include "gate/request/phases.hpp"

namespace linegate::lockouts {
struct Record;
}

/// Stamps, packs and lockouts, as a request meets them. A check that fails has locked the agent out, unless the
/// watchdog only observes: then it passes, and the rest of the stamp is forgotten.
namespace linegate::request {

/// A stamp, in terms that outlast the head that it came in.
struct Declared {
  std::optional<std::uint64_t> bytes;
  std::optional<protocol::Modality> modality;
  std::uint64_t memory = 0;
  /// Set when the stamp names a pack that the gate knows, and one of its domains.
  const ServedPack* pack = nullptr;
  std::uint32_t label = 0;
  Destination destination;
};

/// Nothing when there is no stamp, or it is malformed.
[[nodiscard]] std::optional<Declared> read_stamp(const Request& request, const http::Reader& head);

/// Refuses whatever can be refused before the body is read, and bounds how much of it will be.
loop::Task<Passed> check_head(Request& request, http::Reader& head, Declared& declared);
/// For a body that has arrived, whole or in part.
loop::Task<Passed> check_volume(Request& request, const http::Reader& body, Declared& declared);
/// For a request whose facts are known. Sets `request.stamped` when the declared domain is to be followed.
loop::Task<Passed> check_content(Request& request, Declared& declared);

/// Counts the request's packets, for one that declares a domain.
[[nodiscard]] bool is_check_due(const Request& request);
/// Fills in who and when, locks the agent out unless the watchdog only observes, and waits until that is on disk.
loop::Task<> record_violation(Worker& worker, loop::Waiter& waiter, tenants::Agent& agent, const config::Config& config,
                              lockouts::Record& record);

/// Only for an agent whose standing is not clear.
[[nodiscard]] Passed check_lockout(const Request& request);

/// Answers GET /v1/pack.
loop::Task<Passed> serve_pack(Request& request, http::Exchange& exchange);

}  // namespace linegate::request
