// The half of `Account` that runs only in a fleet.

#include <cmath>

#include "gate/ledger/waiter.hpp"

namespace linegate::ledger {
namespace {

/// Word that a request has ended at another gate takes a moment, in which its client may send the next one here.
constexpr Duration running_grace = 200ms;
constexpr Duration turned_away_for = 3s;

/// What the fleet may have in use at once; negative where there is no limit.
Amounts whole_of(const Meter& meter, Money money_left) noexcept {
  const auto limit = [](std::uint64_t count) { return count > 0 ? Money{count} : -1; };
  return {is_limited(money_left) ? std::max<Money>(0, money_left) : -1, limit(meter.limits.requests_a_minute),
          limit(meter.limits.tokens_a_minute), limit(meter.limits.concurrency)};
}

/// A request larger than the whole limit needs all of it.
Money tokens_needed(const Meter& meter, double tokens) noexcept {
  return static_cast<Money>(std::min(tokens, static_cast<double>(meter.limits.tokens_a_minute)));
}

Amounts in_use(const Meter& meter) noexcept {
  const Load load = meter.load();
  return {meter.held, static_cast<Money>(std::ceil(load.requests)), static_cast<Money>(std::ceil(load.tokens)),
          load.running};
}

}  // namespace

bool Meter::lease_covers(double more_tokens) const noexcept {
  const auto fits = [this](Resource resource, std::uint64_t limit, double level) {
    return limit == 0 || level <= static_cast<double>(static_cast<std::int64_t>(lease->ceiling[resource]));
  };
  return fits(requests, limits.requests_a_minute, requests_ + 1) && fits(running, limits.concurrency, running_ + 1) &&
         fits(tokens, limits.tokens_a_minute,
              tokens_ + std::min(more_tokens, static_cast<double>(limits.tokens_a_minute)));
}

void Account::ask_for_renewal() noexcept {
  if (!std::exchange(leasing_->has_asked, true)) leasing_->lessor(id_);
}

std::optional<Refusal> Account::lease_objection(const Spender& spender, double tokens, Duration waited) const {
  for (const auto& [meter, whose] : {std::pair{&spender.meter, "agent"}, {&meter_, "tenant"}}) {
    if (meter->lease_covers(tokens)) continue;
    const Amounts& others = meter->lease->elsewhere;
    const Load elsewhere{static_cast<double>(others[requests]), static_cast<double>(others[Resource::tokens]),
                         waited < running_grace ? 0 : static_cast<std::uint32_t>(others[running])};
    if (auto refusal = meter->check_rates(tokens, whose, elsewhere)) return refusal;
    if (!meter->lease->is_cut_off) continue;
    return Refusal{Refusal::Reason::rate_limited,
                   fmt::format("This {} has reached this gate's part of its limits. Retry in 1 s.", whose), 1s};
  }
  return {};
}

void Account::let_in() noexcept {
  auto& outside = leasing_->outside;
  for (auto place = outside.begin(); place != outside.end();) {
    Waiter& waiter = **place++;
    Spender& spender = *waiter.spender;
    Hold::Terms terms;
    const Verdict verdict = judge(spender, waiter.ask, terms);
    if (auto refusal = objection(spender, waiter.ask, verdict, terms, leasing_->now.steady - waiter.came.steady)) {
      waiter.decision = unexpected(*std::move(refusal));
      outside.erase(waiter.place);
      if (waiter.wake) waiter.wake();
    } else if (meter_.lease_covers(terms.tokens) && spender.meter.lease_covers(terms.tokens)) {
      meter_.enter(terms.tokens);
      spender.meter.enter(terms.tokens);
      waiter.has_entered = true;
      spender.waiting += 1;
      line_.splice(line_.end(), outside, waiter.place);
    }
  }
}

void Account::count_wants(std::span<Renewal> renewals) noexcept {
  for (const Renewal& renewal : renewals) {
    Lease& lease = *meter_of(renewal).lease;
    lease.wanted = {};
    lease.since = 0;
  }
  const auto count = [this](const Waiter& waiter) {
    Hold::Terms terms;
    if (judge(*waiter.spender, waiter.ask, terms) == Verdict::too_dear) return;
    const Money came = waiter.came.wall.time_since_epoch().count();
    for (Meter* meter : {&meter_, &waiter.spender->meter}) {
      Lease& lease = *meter->lease;
      const Amounts whole = whole_of(*meter, money_left(*meter));
      const Amounts used = in_use(*meter);
      const Amounts needs =
          waiter.has_entered ? Amounts{terms.amount} : Amounts{terms.amount, 1, tokens_needed(*meter, terms.tokens), 1};
      for (std::size_t resource = 0; resource < resources; ++resource) {
        // The first in line always asks, and others only for what the fleet could give them now.
        Money& wanted = lease.wanted[resource];
        const Money slack = whole[resource] - used[resource] - lease.elsewhere[resource];
        if (whole[resource] < 0 || needs[resource] == 0 || (wanted > 0 && wanted + needs[resource] > slack)) continue;
        wanted += needs[resource];
        lease.since = lease.since == 0 ? came : std::min(lease.since, came);
      }
    }
  };
  auto& turned_away = leasing_->turned_away;
  if (turned_away && leasing_->now.steady - turned_away->came.steady > turned_away_for) turned_away.reset();
  for (const auto* waiters : {&line_, &leasing_->outside}) {
    for (const Waiter* waiter : *waiters) count(*waiter);
  }
  if (turned_away) count(*turned_away);
}

bool Account::renew(std::span<Renewal> renewals, std::size_t gates, Now now) {
  const std::scoped_lock lock{mutex_};
  leasing_->now = now;
  leasing_->has_asked = false;
  for (const Renewal& renewal : renewals) {
    Meter& meter = meter_of(renewal);
    meter.advance(now);
    meter.lease->is_cut_off = false;
  }
  count_wants(renewals);

  bool is_contested = false;
  for (Renewal& renewal : renewals) {
    Meter& meter = meter_of(renewal);
    Lease& lease = *meter.lease;
    const Amounts whole = whole_of(meter, money_left(meter));
    const Amounts used = in_use(meter);
    Stake& stake = renewal.stake = {.wanted = lease.wanted, .since = lease.since};
    Amounts all_leased{};
    for (const Resource resource : {money, requests, tokens, running}) {
      const bool has_limit = whole[resource] >= 0;
      const Money ceiling =
          has_limit ? allot({resource, whole[resource], used[resource], gates}, renewal.rivals, lease) : 0;
      // Less holds at once, and more only when the other gates can see it.
      lease.pending[resource] = std::max<Money>(0, ceiling - lease.ceiling[resource]);
      lease.ceiling[resource] = std::min(ceiling, lease.ceiling[resource]);
      if (!has_limit) continue;
      const Money unfolded = resource == money ? lease.unfolded : 0;
      stake.used[resource] = used[resource] + unfolded;
      all_leased[resource] = stake.leased[resource] = std::max(ceiling, used[resource]) + unfolded;
      for (const auto& [other, is_silent] : renewal.rivals)
        all_leased[resource] += is_silent ? 0 : other->leased[resource];
    }
    // Replies can run past their estimates, and so past the limit. The refills still add up to no more than it.
    const auto rate = [&](Resource resource) {
      const auto most = static_cast<double>(std::max({all_leased[resource], whole[resource], Money{1}}));
      return static_cast<double>(stake.leased[resource]) * static_cast<double>(whole[resource]) / most;
    };
    lease.requests_rate = rate(requests);
    lease.tokens_rate = rate(tokens);
    const auto wants = [](const Rival& rival) { return !rival.is_silent && rival.stake->since != 0; };
    is_contested |= stake.since != 0 || std::ranges::any_of(renewal.rivals, wants);
  }
  return leasing_->is_contested = is_contested;
}

void Account::confirm(std::span<const Renewal> renewals) {
  const std::scoped_lock lock{mutex_};
  for (const Renewal& renewal : renewals) {
    Lease& lease = *meter_of(renewal).lease;
    for (std::size_t resource = 0; resource < resources; ++resource) {
      lease.ceiling[resource] += std::exchange(lease.pending[resource], 0);
    }
  }
  const std::size_t waiting = line_.size() + leasing_->outside.size();
  let_in();
  serve_line();
  // Other gates are still holding back for what was wanted here.
  if (line_.size() + leasing_->outside.size() < waiting) ask_for_renewal();
}

void Account::cut_off(std::span<const Renewal> renewals) {
  const std::scoped_lock lock{mutex_};
  for (const Renewal& renewal : renewals) meter_of(renewal).lease->is_cut_off = true;
  let_in();
  serve_line();
}

void Account::note_folded(Spender& spender, Money spent) {
  const std::scoped_lock lock{mutex_};
  for (Meter* meter : {&meter_, &spender.meter}) meter->lease->unfolded -= spent;
}

Meter& Account::meter_of(const Renewal& renewal) noexcept { return renewal.spender ? renewal.spender->meter : meter_; }

Money Account::money_left(const Meter& meter) const noexcept {
  return &meter == &meter_ ? std::min(balance(), meter.budget_left()) : meter.budget_left();
}

}  // namespace linegate::ledger
