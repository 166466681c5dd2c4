#include <gtest/gtest.h>

#include "gate/request/escalation.hpp"

namespace linegate::request {
namespace {

/// The time spent escalating in ten seconds of unsure prompts, each of which takes 2 ms.
Duration spent_at(int requests_a_second) {
  EscalationBudget budget;
  Duration spent{};
  for (Instant now{1h}; now < Instant{1h + 10s}; now += Duration{1s} / requests_a_second) {
    budget.count_request(now, 0.5);
    if (!budget.reserve()) continue;
    budget.settle(2ms);
    spent += 2ms;
  }
  return spent;
}

TEST(Escalation, TakesWhatRelayingLeavesOfItsBudget) {
  EXPECT_EQ(spent_at(100), 2s);
  EXPECT_NEAR(seconds_of(spent_at(10'000)), 1.0, 0.1);
  EXPECT_LE(spent_at(40'000), 15ms);
}

}  // namespace
}  // namespace linegate::request
