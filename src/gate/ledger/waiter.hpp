#pragma once

#include <list>

#include "gate/ledger/account.hpp"
#include "gate/ledger/lease.hpp"

/// What the two halves of `Account` share. All of it is guarded by the account's lock.
namespace linegate::ledger {

/// A request in line.
struct Waiter {
  Spender* spender;
  Ask ask;
  Now came;
  bool has_entered = true;  // The meters. Until then it waits for this gate's part of the limits.
  std::list<Waiter*>::iterator place;
  std::function<void()> wake;
  std::optional<Expected<Hold, Refusal>> decision;
  bool taken = false;
};

/// What an account has only in a fleet.
struct Account::Leasing {
  const Lessor& lessor;
  std::list<Waiter*> outside;  // Those that have not entered.
  /// The last request that would not wait. Its lease is fetched all the same, for when it is sent again.
  std::optional<Waiter> turned_away;
  bool is_contested = false;  // Some gate wants more, so whatever is freed here should be offered at once.
  bool has_asked = false;
  Now now;  // The latest that was passed in.
};

}  // namespace linegate::ledger
