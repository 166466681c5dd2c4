#pragma once

#include <cstdint>
#include <list>
#include <mutex>

#include "gate/ledger/admission.hpp"
#include "gate/ledger/meter.hpp"

namespace linegate::store {
class Ring;
}

namespace linegate::ledger {

/// One agent's part of an account, guarded by the account's lock.
struct Spender {
  Account* account = nullptr;
  store::AgentId id = 0;
  std::uint32_t waiting = 0;
  Meter meter;
  std::uint64_t passed_over_in = 0;  // The last pass over the line in which its own budget held it back.
};

struct Usage {
  std::optional<Money> balance;  // Nothing when unlimited. Holds are not taken off.
  Money held = 0;
  Money spent = 0;  // Includes `waste`.
  Money waste = 0;
  std::uint64_t requests = 0;
  std::uint64_t input_tokens = 0;
  std::uint64_t output_tokens = 0;
};

/// One tenant's credit and limits, behind one short lock. Any thread may call.
class Account {
 public:
  /// Beyond this, a request that would wait is refused as rate limited.
  static constexpr std::size_t waiting_max = 10'000;

  /// In a fleet there is a `lessor`, which outlives the account, and nothing limited is admitted before a `confirm`.
  Account(store::TenantId id, store::Ring& ring, const Lessor* lessor = nullptr);
  ~Account();

  [[nodiscard]] store::TenantId id() const noexcept { return id_; }

  /// A refusal uses up nothing. Only a wait or a refusal allocates.
  [[nodiscard]] Admission admit(Spender& spender, const Ask& ask, Now now);
  /// The refusal that `admit` would give for credit or a limit, if any.
  [[nodiscard]] std::optional<Refusal> foresee(Spender& spender, const Ask& ask, Now now);
  /// For work that was admitted earlier and has lost its hold, as in a restart. No limit refuses it, since it has run
  /// or is running. It holds as much of `amount` as is free.
  [[nodiscard]] Hold reopen(Spender& spender, Money amount);

  /// All that the tenant was ever granted, what is already spent included.
  void set_credit(Money credit);
  void set_limits(const Limits& limits);
  /// Call before the spender's first use.
  void set_limits(Spender& spender, const Limits& limits);
  /// Counts what an earlier run or another gate charged.
  void restore(Spender& spender, store::Day day, const store::Totals& totals);

  [[nodiscard]] Usage usage() const;

  // In a fleet. `renewals` has one for the tenant and one for each of its spenders.

  /// Works out the stakes, and gives up at once what they no longer cover. True while any gate wants more.
  [[nodiscard]] bool renew(std::span<Renewal> renewals, std::size_t gates, Now now);
  /// Once the database has those stakes: takes up what they added.
  void confirm(std::span<const Renewal> renewals);
  /// Until the next `renew`, what does not fit the leases is refused, and does not wait.
  void cut_off(std::span<const Renewal> renewals);
  /// Other gates can now see that it spent this.
  void note_folded(Spender& spender, Money spent);

 private:
  struct Leasing;
  friend class Hold;
  friend class Wait;
  enum class Verdict : std::uint8_t { fits, behind_agent, behind_tenant, too_dear };

  [[nodiscard]] Money balance() const noexcept { return credit_ - spent_; }
  [[nodiscard]] Verdict judge(const Spender& spender, const Ask& ask, Hold::Terms& terms) const noexcept;
  [[nodiscard]] std::optional<Refusal> objection(const Spender& spender, const Ask& ask, Verdict verdict,
                                                 const Hold::Terms& terms, Duration waited = {}) const;
  [[nodiscard]] Refusal too_dear(const Spender& spender, const Ask& ask) const;
  [[nodiscard]] Expected<Hold, Refusal> grant(Spender& spender, const Ask& ask, Hold::Terms terms);
  void release(Spender& spender, const Hold::Terms& terms, double tokens_used) noexcept;
  void drop(Spender& spender, const Hold::Terms& terms) noexcept;
  void withdraw(Spender& spender, const Hold::Terms& terms) noexcept;
  void settle(Spender& spender, const Hold::Terms& terms, store::Charge& charge, Now now) noexcept;
  void cancel(Waiter& waiter) noexcept;
  void serve_line() noexcept;

  [[nodiscard]] std::optional<Refusal> lease_objection(const Spender& spender, double tokens, Duration waited) const;
  /// Decides those that wait for this gate's part of the limits, as far as it can.
  void let_in() noexcept;
  void count_wants(std::span<Renewal> renewals) noexcept;
  void ask_for_renewal() noexcept;
  [[nodiscard]] Meter& meter_of(const Renewal& renewal) noexcept;
  [[nodiscard]] Money money_left(const Meter& meter) const noexcept;

  mutable std::mutex mutex_;
  store::TenantId id_;
  bool line_is_blocked_ = false;  // Someone in line waits for the tenant's credit, so nobody may pass.
  store::Ring* ring_;
  std::unique_ptr<Leasing> leasing_;
  std::uint64_t requests_ = 0;
  std::uint64_t input_tokens_ = 0;
  std::uint64_t output_tokens_ = 0;
  Money credit_ = 0;
  Money spent_ = 0;
  Money waste_ = 0;
  Meter meter_;
  std::list<Waiter*> line_;
  std::uint64_t passes_ = 0;
};

}  // namespace linegate::ledger
