#include <gtest/gtest.h>

#include <deque>
#include <list>
#include <map>
#include <random>
#include <thread>

#include "gate/schedule/pace.hpp"
#include "gate/schedule/scheduler.hpp"

namespace linegate::schedule {
namespace {

constexpr Instant t0{1h};

void configure(Scheduler& scheduler, std::string_view letters, std::optional<std::uint32_t> slots) {
  std::vector<Listing> listings;
  for (const char letter : letters) listings.push_back({{letter}, std::make_shared<char>(letter)});
  scheduler.configure(listings, slots);
}

char where(const Claim& claim) { return claim.granted() ? *static_cast<const char*>(claim.address()) : '-'; }

std::string text_of(unsigned seed, std::size_t bytes) {
  std::mt19937 random{seed};
  std::string text(bytes, ' ');
  for (char& letter : text) letter = static_cast<char>('a' + random() % 26);
  return text;
}

Prefix prefix_of(std::string_view prompt, std::uint64_t seed = 1) {
  Prefix prefix;
  prefix.take(prompt, seed);
  return prefix;
}

/// An engine with slots and a queue of its own, behind a scheduler that is told only what the engine reports.
struct Simulation {
  struct Job {
    Job(Scheduler& scheduler, const Ask& its_ask, std::uint64_t its_output, Instant now)
        : ask(its_ask), claim(scheduler, ask), output(its_output), asked_at(now) {}
    Ask ask;
    Claim claim;
    std::uint64_t output;
    Instant asked_at;
  };
  using Jobs = std::list<Job>;

  explicit Simulation(std::uint32_t its_slots) : slots(its_slots) {
    configure(scheduler, "a", {});
    scheduler.describe("a", {}, true);
  }

  void send(std::uint64_t tenant, double weight, std::uint64_t input, std::uint64_t output) {
    const Ask ask{.tenant = tenant, .weight = weight, .input_tokens = input, .output_tokens_max = 4096};
    const auto job = jobs.emplace(jobs.end(), scheduler, ask, output, now);
    ++open[tenant];
    job->claim.granted() ? queued.push_back(job) : job->claim.notify([this, job] { queued.push_back(job); });
  }

  /// Ten milliseconds, which is one token.
  void step() {
    now += 10ms;
    while (!running.empty() && running.begin()->first <= now) {
      const auto job = running.extract(running.begin()).mapped();
      served[job->ask.tenant] += job->ask.input_tokens + 2 * job->output;
      --open[job->ask.tenant];
      job->claim.release({Sign::served, job->ask.input_tokens, job->output}, now);
      jobs.erase(job);
    }
    for (; !queued.empty() && running.size() < slots; queued.pop_front()) {
      const auto job = queued.front();
      waits[job->ask.tenant].push_back(now - job->asked_at);
      running.emplace(now + job->output * 10ms, job);
    }
    if (now.time_since_epoch() % 50ms == 0ms) {
      scheduler.observe("a", {static_cast<std::uint32_t>(running.size()), static_cast<std::uint32_t>(queued.size())},
                        now);
    }
  }

  std::uint32_t slots;
  Instant now = t0;
  Scheduler scheduler;
  std::deque<Jobs::iterator> queued;
  std::multimap<Instant, Jobs::iterator> running;
  std::map<std::uint64_t, double> served;
  std::map<std::uint64_t, int> open;
  std::map<std::uint64_t, std::vector<Duration>> waits;
  Jobs jobs;
};

TEST(Fairness, BackloggedTenantsShareTokensByWeightWhateverTheirRequestsLookLike) {
  Simulation simulation{16};
  std::mt19937 random{1};
  for (int step = 0; step < 30'000; ++step) {
    if (step == 1000) simulation.served.clear();  // The first to come had the engine to itself.
    while (simulation.open[1] < 40) simulation.send(1, 1, random() % 4000, 1 + random() % 20);
    while (simulation.open[2] < 40) simulation.send(2, 2, random() % 100, 1 + random() % 400);
    while (simulation.open[4] < 40) simulation.send(4, 4, random() % 1000, 1 + random() % 100);
    simulation.step();
  }
  EXPECT_NEAR(simulation.served[2] / simulation.served[1], 2, 0.04);
  EXPECT_NEAR(simulation.served[4] / simulation.served[1], 4, 0.08);
}

TEST(Fairness, AQuietTenantWaitsLessThanOneRequestHoldsASlot) {
  for (const std::uint32_t slots : {4, 16, 64}) {
    Simulation simulation{slots};
    std::mt19937 random{slots};
    for (int step = 0; step < 20'000; ++step) {
      while (simulation.open[1] < 500) simulation.send(1, 1, 500, 50 + random() % 100);
      if (step % 173 == 0) simulation.send(2, 1, 500, 100);
      simulation.step();
    }
    EXPECT_LT(std::ranges::max(simulation.waits[2]), 1s) << slots;
    EXPECT_GT(simulation.waits[1].size() + simulation.waits[2].size(), slots * 200 * 0.97) << slots;
  }
}

TEST(Fairness, IdlingBanksNothing) {
  Scheduler scheduler;
  configure(scheduler, "a", 1);
  const Use use{Sign::served, 100, 0};
  for (int i = 0; i < 1000; ++i) Claim{scheduler, {.tenant = 1, .input_tokens = 100}}.release(use, t0);

  std::deque<Claim> claims;
  for (int i = 0; i < 20; ++i) claims.emplace_back(scheduler, Ask{.tenant = 2U - i / 10, .input_tokens = 100});
  int newcomer = 0;
  for (int turn = 0; turn < 10; ++turn) {
    const auto newest = [&](int from, int done) { return claims[from + done].granted() ? from + done : -1; };
    const int index = std::max(newest(0, newcomer), newest(10, turn - newcomer));
    claims[index].release(use, t0);
    newcomer += index < 10;
  }
  EXPECT_NEAR(newcomer, 5, 1);
}

TEST(Window, FollowsAnEngineThatGrowsAndShrinks) {
  Simulation simulation{8};
  for (const std::uint32_t slots : {8, 200, 20}) {
    simulation.slots = slots;
    for (int step = 0; step < 4000; ++step) {
      while (simulation.open[1] < 400) simulation.send(1, 1, 10, 50 + step % 97);
      simulation.step();
    }
    EXPECT_NEAR(*simulation.scheduler.status("a").slots, slots, 1);
  }
}

TEST(Slots, AReplicaThatReportsNothingHasNoLimit) {
  Scheduler scheduler;
  configure(scheduler, "a", {});
  std::deque<Claim> claims;
  for (int i = 0; i < 2000; ++i) ASSERT_TRUE(claims.emplace_back(scheduler, Ask{}).granted());
}

TEST(Slots, TheSettingComesBeforeWhatTheEngineStates) {
  Scheduler scheduler;
  configure(scheduler, "a", {});
  scheduler.describe("a", 3, true);
  EXPECT_EQ(scheduler.status("a").slots, 3);
  configure(scheduler, "a", 7);
  EXPECT_EQ(scheduler.status("a").slots, 7);
}

TEST(Slots, AGrantThatRacesACancellationIsReturned) {
  Scheduler scheduler;
  configure(scheduler, "a", 1);
  const auto churn = [&] {
    for (int i = 0; i < 5000; ++i) {
      Claim claim{scheduler, {.tenant = i % 3U}};
      claim.notify([] {});
      ASSERT_LE(scheduler.status().running, 1);
    }
  };
  std::thread other{churn};
  churn();
  other.join();
  EXPECT_EQ(scheduler.status().running + scheduler.status().waiting, 0);
}

TEST(Lanes, BackgroundWorkLeavesRoomAndWaitsBehindLiveWork) {
  Scheduler scheduler;
  configure(scheduler, "a", 4);
  std::deque<Claim> background;
  for (int i = 0; i < 4; ++i) background.emplace_back(scheduler, Ask{.lane = Lane::background});
  EXPECT_EQ(scheduler.status().running, 3);
  Claim first{scheduler, {}};
  Claim second{scheduler, {}};
  EXPECT_TRUE(first.granted());
  background[0].release({}, t0);
  EXPECT_TRUE(second.granted());
  first.release({}, t0);
  EXPECT_FALSE(background[3].granted());
  second.release({}, t0);
  EXPECT_TRUE(background[3].granted());
}

TEST(Lanes, PacedStreamsCannotTakeEverySlot) {
  Scheduler scheduler;
  configure(scheduler, "a", 4);
  std::deque<Claim> paced;
  for (int i = 0; i < 9; ++i) paced.emplace_back(scheduler, Ask{.lane = Lane::paced});
  EXPECT_EQ(scheduler.status().running, 2);
  EXPECT_TRUE(Claim(scheduler, {.tenant = 2}).granted());
}

TEST(Choice, AConversationStaysWithItsPrefixUntilThatReplicaIsBusy) {
  Scheduler scheduler;
  configure(scheduler, "abc", {});
  const std::string text = text_of(1, 9000);
  const Prefix opening = prefix_of(text.substr(0, 3000));
  const Prefix later = prefix_of(text);
  const Prefix foreign = prefix_of(text, 2);
  const char home = where({scheduler, {.prefix = &opening}});
  EXPECT_NE(where({scheduler, {.prefix = &foreign}}), home);
  std::deque<Claim> claims;
  for (int i = 0; i < 5; ++i) EXPECT_EQ(where(claims.emplace_back(scheduler, Ask{.prefix = &later})), home);
  EXPECT_NE(where({scheduler, {.prefix = &later}}), home);
}

TEST(Choice, OnlyAGuessedLimitGivesWayToAPrefix) {
  for (const auto slots : {std::optional<std::uint32_t>{}, std::optional<std::uint32_t>{4}}) {
    Scheduler scheduler;
    configure(scheduler, "ab", slots);
    for (const auto* name : {"a", "b"}) scheduler.describe(name, {}, true);
    const Prefix prefix = prefix_of(text_of(1, 2000));
    std::deque<Claim> claims;
    for (int i = 0; i < 20; ++i) claims.emplace_back(scheduler, Ask{.prefix = &prefix});
    EXPECT_EQ(where(claims[4]), slots ? 'b' : 'a');
    EXPECT_EQ(scheduler.status().running, slots ? 8 : 9);
  }
}

TEST(Choice, AFreedSlotGoesToTheRequestWhosePrefixIsThere) {
  Scheduler scheduler;
  configure(scheduler, "ab", 1);
  const Prefix one = prefix_of(text_of(1, 2000));
  const Prefix two = prefix_of(text_of(2, 2000));
  const Claim on_a{scheduler, {.prefix = &one}};
  Claim on_b{scheduler, {.prefix = &two}};
  const Claim wants_a{scheduler, {.prefix = &one}};
  const Claim wants_b{scheduler, {.prefix = &two}};
  on_b.release({}, t0);
  EXPECT_EQ(where(wants_b), 'b');
}

TEST(Choice, PrefersAResidentAdapterAndAvoidsOthersLoad) {
  Scheduler scheduler;
  configure(scheduler, "abc", 100);
  for (const auto* name : {"a", "b", "c"}) scheduler.describe(name, {}, true);
  scheduler.observe("c", {.running = 2, .has_adapter = true}, t0);
  EXPECT_EQ(where({scheduler, {}}), 'c');
  scheduler.observe("c", {.running = 30, .has_adapter = true}, t0);
  scheduler.observe("a", {.running = 3}, t0);
  EXPECT_EQ(where({scheduler, {}}), 'b');
}

TEST(Choice, APinnedRequestWaitsForItsReplicaAndHoldsNobodyUp) {
  Scheduler scheduler;
  configure(scheduler, "ab", 1);
  Claim on_a{scheduler, {}};
  Claim on_b{scheduler, {}};
  const Claim pinned{scheduler, {.pinned = "a"}};
  const Claim any{scheduler, {}};
  on_b.release({}, t0);
  EXPECT_EQ(where(any), 'b');
  on_a.release({}, t0);
  EXPECT_EQ(where(pinned), 'a');
}

TEST(Choice, WaitingRequestsFollowAChangeOfReplicas) {
  Scheduler scheduler;
  configure(scheduler, "a", 1);
  Claim old{scheduler, {}};
  const Claim second{scheduler, {}};
  const Claim third{scheduler, {}};
  configure(scheduler, "b", 1);
  EXPECT_EQ(where(second), 'b');
  EXPECT_EQ(where(old), 'a');
  old.release({}, t0);
  EXPECT_FALSE(third.granted());
}

TEST(Health, AnEjectedReplicaIsUsedOnlyWhenNoOtherIsLeft) {
  Scheduler scheduler;
  configure(scheduler, "ab", {});
  scheduler.note("a", Sign::unreachable, t0);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(where({scheduler, {}}), 'b');
  EXPECT_FALSE(scheduler.unreachable());
  scheduler.note("b", Sign::unreachable, t0);
  EXPECT_TRUE(scheduler.unreachable());
  EXPECT_TRUE(Claim(scheduler, {}).granted());
  scheduler.note("a", Sign::probe_passed, t0);
  EXPECT_EQ(where({scheduler, {}}), 'a');
}

TEST(Health, FiveFaultsInARowEjectForLongerEachTime) {
  Health health;
  for (int i = 0; i < 4; ++i) health.note(Sign::faulty, t0);
  EXPECT_FALSE(health.ejected());
  for (const auto& [from, time_out] : {std::pair{t0, 1s}, {t0 + 1s, 2s}}) {
    health.note(Sign::faulty, from);
    health.note(Sign::probe_passed, from + time_out - 1ms);
    EXPECT_TRUE(health.ejected());
    health.note(Sign::probe_passed, from + time_out);
    EXPECT_FALSE(health.ejected());
  }
}

TEST(Report, SumsVllmsEnginesAndTakesTheNewestAdapters) {
  constexpr std::string_view metrics = R"(# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="a b}"} 2.0
vllm:num_requests_running{engine="1",model_name="a b}"} 3.0
vllm:num_requests_waiting{engine="0"} 1e1
vllm:num_requests_waiting{engine="1"} NaN
vllm:num_requests_waiting_by_reason{reason="capacity"} 10.0
vllm:kv_cache_usage_perc{engine="0"} 0.97
vllm:lora_requests_info{max_lora="2",running_lora_adapters="law,med",waiting_lora_adapters=""} 1.75e+09
vllm:lora_requests_info{max_lora="2",running_lora_adapters="code",waiting_lora_adapters=""} 1.74e+09
vllm:lora_requests_info{max_lora="2",running_lora_adapters="",waiting_lora_adapters=""} 1.76e+09
cut{)";
  const auto report = read_report(metrics, "med");
  ASSERT_TRUE(report);
  EXPECT_EQ(report->running, 5);
  EXPECT_EQ(report->waiting, 10);
  EXPECT_TRUE(report->cache_is_full && report->has_adapter && report->from_vllm);
  EXPECT_FALSE(read_report(metrics, "code")->has_adapter);
  EXPECT_EQ(read_report("llamacpp:requests_processing 4\r\nllamacpp:requests_deferred 2\r\n", "")->waiting, 2);
  EXPECT_FALSE(read_report("<html>Welcome</html>", ""));
}

TEST(Pace, AllowsABurstAndThenTheRate) {
  Pace pace;
  EXPECT_LE(pace.book(25, 100, t0), t0);
  EXPECT_EQ(pace.book(100, 100, t0), t0 + 1s);
  EXPECT_EQ(pace.book(125, 100, t0 + 1h), t0 + 1h + 1s);
}

}  // namespace
}  // namespace linegate::schedule
