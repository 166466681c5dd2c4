#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "gate/ledger/admission.hpp"

/// How the gates of a fleet divide a tenant's or an agent's money and limits. Each gate admits only what fits its own
/// lease, and the leases never add up to more than there is.
namespace linegate::ledger {

enum Resource : std::uint8_t { money, requests, tokens, running, resources };
using Amounts = std::array<Money, resources>;

/// What one gate tells the others about one tenant or agent. All is 0 for what has no limit. These bytes are the
/// stored format.
struct Stake {
  Amounts leased{};  // Nobody else may use this.
  Amounts used{};    // Of money: holds, and charges that are not yet folded.
  Amounts wanted{};  // By requests that wait, on top of `used`.
  Money since = 0;   // When the oldest of them came, in nanoseconds since 1970. The oldest want is met first.

  bool operator==(const Stake&) const = default;
};
static_assert(sizeof(Stake) == 208);

/// Another gate's stake.
struct Rival {
  const Stake* stake;
  bool is_silent = false;  // It keeps its money, which it may have spent, and loses its limits.
};

/// What a meter of a fleet's gate has on lease. Guarded by the account's lock.
struct Lease {
  Amounts ceiling{};    // On what is in use here. Spending lowers that of money.
  Amounts pending{};    // To be added to it once the database has the stake.
  Amounts elsewhere{};  // In use at other gates, when last heard.
  Amounts wanted{};
  Money since = 0;
  Money unfolded = 0;        // Spent here, and not yet in the totals that others see.
  Money stranded = 0;        // Leased to silent gates.
  double requests_rate = 0;  // This gate's part of each refill, a minute.
  double tokens_rate = 0;
  bool is_cut_off = false;  // From the database, so no more can be had.
};

/// One resource, as this gate finds it.
struct Position {
  Resource resource;
  Money whole;  // What the fleet may have in use at once.
  Money used;
  std::size_t gates;  // That are not silent, this one included.
};

/// This gate's ceiling for one resource. It also notes in `lease` what the rivals have.
[[nodiscard]] Money allot(const Position& position, std::span<const Rival> rivals, Lease& lease) noexcept;

/// One meter's part in `Account::renew`.
struct Renewal {
  Spender* spender = nullptr;  // Null for the tenant's own.
  std::span<const Rival> rivals;
  Stake stake;  // The result.
};

/// Told, under the account's lock, that the account should be renewed without delay.
using Lessor = std::function<void(store::TenantId)>;

}  // namespace linegate::ledger
