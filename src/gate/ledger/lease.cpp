#include "gate/ledger/lease.hpp"

namespace linegate::ledger {
namespace {

/// Between them the gates hold one part in this many of the money that is not in use. It is what they can spend while
/// the database is away, and what a lost gate takes with it. Limits are shared out whole.
constexpr Money money_parts = 4;

}  // namespace

Money allot(const Position& position, std::span<const Rival> rivals, Lease& lease) noexcept {
  const auto [resource, whole, used, gates] = position;
  Money leased_to_others = 0;
  Money owed_to_older = 0;
  Money owed_to_all = 0;
  Money elsewhere = 0;
  Money stranded = 0;
  for (const auto& [stake, is_silent] : rivals) {
    if (is_silent) {
      stranded += resource == money ? stake->leased[resource] : 0;
      continue;
    }
    leased_to_others += stake->leased[resource];
    elsewhere += stake->used[resource];
    if (stake->wanted[resource] == 0) continue;
    const Money owed = std::max<Money>(0, stake->used[resource] + stake->wanted[resource] - stake->leased[resource]);
    owed_to_all += owed;
    if (stake->since <= lease.since) owed_to_older += owed;
  }
  lease.elsewhere[resource] = elsewhere;
  if (resource == money) lease.stranded = stranded;

  const Money most = whole - stranded - leased_to_others;
  const Money slack = std::max<Money>(0, whole - stranded - elsewhere - used);
  const Money wanted = lease.wanted[resource];
  const Money parts = Money{gates} * (resource == money ? money_parts : 1);
  Money spare = (std::max<Money>(0, slack - wanted) + parts - 1) / parts;
  // A block that is about right stays, so that spending at one gate does not have every other rewrite its stake.
  if (const Money has = lease.ceiling[resource] - used - wanted;
      resource == money && has > spare / 2 && has < 2 * spare)
    spare = has;
  const Money for_waiters = wanted > 0 ? std::min(used + wanted, most - owed_to_older) : 0;
  return std::max({Money{0}, for_waiters, std::min(used + wanted + spare, most - owed_to_all)});
}

}  // namespace linegate::ledger
