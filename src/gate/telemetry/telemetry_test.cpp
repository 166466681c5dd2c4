#include "gate/telemetry/telemetry.hpp"

#include <gtest/gtest.h>

#include <random>

#include "gate/telemetry/exposition.hpp"

namespace linegate::telemetry {
namespace {

constexpr Instant t0{1h};
constexpr Labels on_b{.operation = "chat", .line = "B", .backend = "main", .status = 200};

Passage taking(Duration time) { return {.began = t0, .ended = t0 + time}; }

TEST(Traceparent, ReadsWhatTheStandardAllowsAndNothingElse) {
  const std::string good = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
  const auto trace = read_traceparent(good);
  ASSERT_TRUE(trace);
  const Traceparent written = write_traceparent(*trace, trace->parent);
  EXPECT_EQ(std::string(written.begin(), written.end()), good);

  const auto with = [&](std::size_t at, std::string_view text) {
    return std::string{good}.replace(at, text.size(), text);
  };
  EXPECT_TRUE(read_traceparent(with(0, "cc") + "-more"));
  for (const std::string& bad : {with(0, "ff"), with(0, "cc") + "more", good + "-", with(3, std::string(32, '0')),
                                 with(36, std::string(16, '0'))}) {
    EXPECT_FALSE(read_traceparent(bad)) << bad;
  }
  for (std::size_t at = 0; at < good.size(); ++at) {
    EXPECT_FALSE(read_traceparent(good.substr(0, at))) << at;
    EXPECT_FALSE(read_traceparent(with(at, "A"))) << at;
  }
}

TEST(Latencies, AQuantileIsWithinAnEighthOfTheTrueOne) {
  std::mt19937 random{1};
  for (const double median : {20e-6, 3e-3, 1.0, 100.0}) {
    std::vector<double> times(2001);
    std::array<double, Latencies::buckets> counts{};
    for (double& time : times) {
      time = std::lognormal_distribution{std::log(median), 1.0}(random);
      ++counts[Latencies::bucket_of(Duration{std::llround(time * 1e9)})];
    }
    std::ranges::sort(times);
    EXPECT_NEAR(*Latencies::quantile(counts, 0.5), times[1000], times[1000] / 8);
    EXPECT_NEAR(*Latencies::quantile(counts, 0.99), times[1980], times[1980] / 8);
  }
  EXPECT_EQ(Latencies::bucket_of(1000h), Latencies::buckets - 1);
}

TEST(Recorder, AFullQueueDropsRecordsButNoCounts) {
  const auto recorder = std::make_unique<Recorder>();
  for (std::size_t i = 0; i < Recorder::queue_max + 3; ++i) recorder->count(on_b, taking(1ms), {.log = true});
  EXPECT_EQ(recorder->waiting().size(), Recorder::queue_max);
  EXPECT_EQ(recorder->lines_dropped, 3U);
  EXPECT_EQ(recorder->traces_dropped, 0U);
  EXPECT_EQ(recorder->series()[0]->tally.requests, Recorder::queue_max + 3);

  recorder->release(Recorder::queue_max);
  recorder->count(on_b, taking(7ms), {.log = true});
  ASSERT_EQ(recorder->waiting().size(), 1U);
  EXPECT_EQ(recorder->waiting()[0].passage.ended, t0 + 7ms);
}

TEST(Recorder, KindsPastTheLimitAreCountedTogether) {
  const auto recorder = std::make_unique<Recorder>();
  for (std::size_t i = 0; i < Recorder::series_max + 50; ++i) {
    const std::string route = std::to_string(i);
    recorder->count({.operation = "chat", .line = "B", .route = route}, taking(1ms), {});
  }
  ASSERT_EQ(recorder->series().size(), Recorder::series_max + 1);
  EXPECT_EQ(recorder->series()[17]->labels.route, "17");
  EXPECT_EQ(recorder->series().back()->labels.path, "other");
  EXPECT_EQ(recorder->series().back()->tally.requests, 50U);
}

TEST(Exposition, AValueOnABoundIsInThatBucket) {
  Telemetry telemetry{{}};
  telemetry.add_recorder().count(on_b, taking(10ms), {});
  telemetry.add_recorder().count(on_b, taking(11ms), {});
  Exposition out;
  expose_requests(out, telemetry);
  EXPECT_TRUE(out.text.contains(R"(backend="main",le="0.01"} 1)")) << out.text;
  EXPECT_TRUE(out.text.contains(R"(backend="main",le="0.02"} 2)")) << out.text;
}

TEST(History, EachRangeForgetsWhatIsOlderThanItself) {
  std::list<Recorder> recorders(1);
  History history{t0};
  const auto has = [&](std::size_t range, int requests) {
    return history.json(range, {}).ends_with(fmt::format(R"("requests":{}}}])", requests));
  };
  for (int second = 1; second <= 400; ++second) {
    recorders.front().count(on_b, taking(1ms), {});
    history.sample(recorders, {}, t0 + second * 1s);
  }
  EXPECT_TRUE(has(0, 300));
  EXPECT_TRUE(has(1, 400));
  EXPECT_TRUE(has(2, 400));
}

}  // namespace
}  // namespace linegate::telemetry
