#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "gate/ledger/account.hpp"
#include "gate/store/ring.hpp"
#include "gate/store/scratch_folder.hpp"

namespace linegate::ledger {
namespace {

using namespace std::chrono;

const Tariff tariff{.price = {.input = 1, .cached_input = 1, .cache_write = 1, .output = 1}};

/// It holds `cost`.
Ask ask(std::uint64_t cost) {
  Ask ask{.input_tokens_max = cost, .input_tokens_likely = cost, .output_limit = 0};
  ask.allow(tariff);
  return ask;
}

/// One tenant with one agent at three gates, with their database in memory.
struct Fleet : testing::Test {
  struct Gate {
    Gate(store::Ring& ring, const Lessor& lessor) : account(1, ring, &lessor) {}
    Account account;
    Spender bot{.account = &account, .id = 1};
    Money unfolded = 0;
    Money folded = 0;
    Money counted = 0;  // Of what the others folded.
    std::array<Stake, 2> stakes;
    bool is_silent = false;
  };
  enum class Commit : std::uint8_t { works, fails, works_unheard };

  Fleet() {
    ring.resume(0);
    for (int i = 0; i < 3; ++i) gates.emplace_back(ring, lessor);
  }

  void start(Money credit, const Limits& tenants = {}, const Limits& agents = {}) {
    for (Gate& gate : gates) {
      gate.account.set_credit(credit);
      gate.account.set_limits(tenants);
      gate.account.set_limits(gate.bot, agents);
    }
    rounds();
  }

  void round(Gate& gate, Commit commit = Commit::works) {
    gate.account.note_folded(gate.bot, gate.unfolded);
    gate.folded += std::exchange(gate.unfolded, 0);
    Money others = 0;
    std::size_t up = 1;
    std::array<std::vector<Rival>, 2> rivals;
    for (const Gate& other : gates) {
      if (&other == &gate) continue;
      others += other.folded;
      up += !other.is_silent;
      for (const int scope : {0, 1}) rivals[scope].push_back({&other.stakes[scope], other.is_silent});
    }
    gate.account.restore(gate.bot, store::day_of(now.wall), {.cost = others - std::exchange(gate.counted, others)});
    std::array renewals{Renewal{nullptr, rivals[0]}, Renewal{&gate.bot, rivals[1]}};
    std::ignore = gate.account.renew(renewals, up, now);
    if (commit != Commit::fails) gate.stakes = {renewals[0].stake, renewals[1].stake};
    commit == Commit::works ? gate.account.confirm(renewals) : gate.account.cut_off(renewals);
  }

  void rounds() {
    for (int i = 0; i < 4; ++i) {
      for (Gate& gate : gates) {
        if (!gate.is_silent) round(gate);
      }
    }
  }

  void pass(Duration time) { now = {now.steady + time, now.wall + time}; }

  void settle(Gate& gate, Hold hold, std::uint64_t used) {
    const Money before = gate.account.usage().spent;
    std::move(hold).settle(tariff, {.tokens = {.input = used}}, now);
    ring.unreserve();
    gate.unfolded += gate.account.usage().spent - before;
    spent += gate.account.usage().spent - before;
  }

  static bool is_decided(Wait& wait) {
    const auto woken = std::make_shared<bool>();
    wait.notify([woken] { *woken = true; });
    return *woken;
  }

  /// Waits for as many rounds as it takes.
  Expected<Hold, Refusal> get(Gate& gate, std::uint64_t cost) {
    pass(1us);
    Admission admission = gate.account.admit(gate.bot, ask(cost), now);
    if (auto* hold = std::get_if<Hold>(&admission)) return std::move(*hold);
    if (auto* refusal = std::get_if<Refusal>(&admission)) return unexpected(*refusal);
    Wait& wait = std::get<Wait>(admission);
    for (int tries = 0; tries < 10 && !is_decided(wait); ++tries) {
      if (tries > 0) pass(100ms);
      rounds();
    }
    return wait.take();
  }

  store::ScratchFolder folder;
  store::Ring ring{folder.path / "ring", 1024};
  Lessor lessor = [](store::TenantId) {};
  std::deque<Gate> gates;
  Now now{Instant{1h}, sys_days{2027y / 1 / 30} + 12h};
  Money spent = 0;
};

TEST_F(Fleet, AGateAdmitsFromItsBlockWithNoRound) {
  start(12'000);
  for (Gate& gate : gates) EXPECT_TRUE(std::holds_alternative<Hold>(gate.account.admit(gate.bot, ask(600), now)));
  EXPECT_TRUE(std::holds_alternative<Wait>(gates[0].account.admit(gates[0].bot, ask(3000), now)));
}

TEST_F(Fleet, ARequestThatWillNotWaitFindsItsLeaseWhenItComesAgain) {
  start(12'000);
  EXPECT_TRUE(std::holds_alternative<Wait>(gates[0].account.admit(gates[0].bot, ask(12'000), now)));
  rounds();
  EXPECT_TRUE(std::holds_alternative<Hold>(gates[0].account.admit(gates[0].bot, ask(12'000), now)));
}

TEST_F(Fleet, TheOldestRequestGoesFirstWhicheverGateItIsAt) {
  start(1000);
  Hold first = get(gates[0], 1000).value();
  pass(1ms);
  Wait second = std::get<Wait>(gates[1].account.admit(gates[1].bot, ask(900), now));
  pass(1ms);
  Wait third = std::get<Wait>(gates[0].account.admit(gates[0].bot, ask(900), now));
  rounds();
  settle(gates[0], std::move(first), 10);
  rounds();
  ASSERT_TRUE(is_decided(second));
  EXPECT_FALSE(is_decided(third));
  settle(gates[1], second.take().value(), 10);
  rounds();
  ASSERT_TRUE(is_decided(third));
  EXPECT_TRUE(third.take());
}

TEST_F(Fleet, ASilentGateKeepsItsMoneyAndLosesItsLimits) {
  start(12'000, {.concurrency = 3});
  gates[2].is_silent = true;
  rounds();
  const auto stranded = static_cast<std::uint64_t>(gates[2].stakes[0].leased[money]);
  EXPECT_EQ(get(gates[0], 12'001 - stranded).error().reason, Refusal::Reason::store_unavailable);
  const std::array holds{get(gates[0], 11'998 - stranded), get(gates[0], 1), get(gates[0], 1)};
  for (const auto& hold : holds) EXPECT_TRUE(hold);
  EXPECT_EQ(get(gates[1], 0).error().reason, Refusal::Reason::rate_limited);
}

TEST_F(Fleet, AClientWithOneRequestAtATimeIsNeverRefusedForConcurrency) {
  start(store::unlimited, {}, {.concurrency = 1});
  for (std::size_t i = 0; i < 9; ++i) {
    auto hold = get(gates[i % 3], 1);
    ASSERT_TRUE(hold);
    rounds();
    settle(gates[i % 3], *std::move(hold), 1);
  }
}

TEST_F(Fleet, RatesRefillAsFastAsAtOneGateAndNoFaster) {
  start(store::unlimited, {.tokens_a_minute = 6000}, {.requests_a_minute = 60});
  std::mt19937 random{1};
  int served = 0;
  for (const Instant end = now.steady + 5min; now.steady < end; pass(200ms)) {
    Gate& gate = gates[random() % 5 % 3];
    auto hold = get(gate, 10);
    served += hold.has_value();
    if (hold) settle(gate, *std::move(hold), 10);
    for (Gate& each : gates) round(each);
  }
  EXPECT_LE(served, 60 + 5 * 60);
  EXPECT_GE(served, 60 + 5 * 60 - 6);
}

TEST_F(Fleet, NoOrderOfRoundsAndFailuresOverspendsOrStrandsCredit) {
  const auto seed = std::random_device{}();
  SCOPED_TRACE(seed);
  std::mt19937 random{seed};
  constexpr Money credit = 200'000;
  start(credit, {.concurrency = 5});
  std::array<std::deque<Hold>, 3> holds;
  std::array<std::list<Wait>, 3> waits;
  for (int step = 0; step < 20'000; ++step, pass(1ms)) {
    const std::size_t at = random() % 3;
    Gate& gate = gates[at];
    if (const auto choice = random() % 10; choice < 3) {
      Admission admission = gate.account.admit(gate.bot, ask(1 + random() % (step % 50 == 0 ? 50'000 : 300)), now);
      if (auto* hold = std::get_if<Hold>(&admission)) holds[at].push_back(std::move(*hold));
      if (auto* wait = std::get_if<Wait>(&admission)) waits[at].push_back(std::move(*wait));
    } else if (choice < 6 && !holds[at].empty()) {
      settle(gate, std::move(holds[at].front()), random() % 350);  // Often more than it held.
      holds[at].pop_front();
    } else if (choice == 6 && !waits[at].empty()) {
      waits[at].pop_back();
    } else {
      round(gate, choice == 9 ? static_cast<Commit>(random() % 3) : Commit::works);
    }
    waits[at].remove_if([&](Wait& wait) {
      if (!is_decided(wait)) return false;
      if (auto hold = wait.take()) holds[at].push_back(*std::move(hold));
      return true;
    });
    Money held = 0;
    for (const Gate& each : gates) held += each.account.usage().held;
    ASSERT_TRUE(spent + held <= credit) << step;
    ASSERT_LE(holds[0].size() + holds[1].size() + holds[2].size(), 5U) << step;
  }
  for (auto& each : waits) each.clear();
  for (auto& each : holds) each.clear();
  pass(1min);
  rounds();
  EXPECT_TRUE(spent > credit / 2);
  EXPECT_TRUE(get(gates[1], static_cast<std::uint64_t>(credit - spent)));
}

}  // namespace
}  // namespace linegate::ledger
