#include "node/embed/batcher.hpp"

#include <gtest/gtest.h>

#include <latch>
#include <numeric>

namespace linegate::node {
namespace {

/// Its vector for a sequence is the sum of the tokens. Its first batch waits for `opened`.
class Batching : public testing::Test {
 protected:
  using Numbers = std::vector<std::uint32_t>;

  Batching() {
    embedder.encode = [this](auto tokens, auto lengths, std::span<float> means) -> Expected<void> {
      batches.emplace_back(tokens.begin(), tokens.end());
      if (batches.size() == 1) entered.count_down();
      opened.wait();
      for (std::size_t i = 0; i < lengths.size(); tokens = tokens.subspan(lengths[i++])) {
        means[i] = static_cast<float>(std::reduce(tokens.begin(), tokens.begin() + lengths[i]));
        if (means[i] == 0) return failure("the card fell off");
      }
      return {};
    };
  }

  loop::Detached ask(loop::Waiter& waiter, Numbers tokens, Numbers lengths, Expected<std::vector<float>>& answer) {
    ++open;
    std::vector<float> means(lengths.size());
    answer = (co_await batcher.encode(waiter, tokens, lengths, means)).map([&] { return means; });
    if (--open == 0) loop.stop();
  }

  loop::Loop loop;
  loop::Waiter first{loop};
  loop::Waiter second{loop};
  Expected<std::vector<float>> large;
  Expected<std::vector<float>> small;
  int open = 0;
  std::vector<Numbers> batches;
  std::latch entered{1};
  std::latch opened{1};
  Embedder embedder{.dimensions = 1, .batch_tokens = 3, .batch_sequences = 8};
  Batcher batcher{embedder, 1, {}};
};

TEST_F(Batching, ASmallRequestJoinsTheNextBatchOfALargeOne) {
  ask(first, {1, 2, 3, 4, 5, 6, 7}, {1, 2, 1, 1, 2}, large);
  entered.wait();
  ask(second, {50}, {1}, small);
  opened.count_down();
  loop.run();
  EXPECT_EQ(batches, (std::vector<Numbers>{{1, 2, 3}, {4, 50, 5}, {6, 7}}));
  EXPECT_EQ(large.value(), (std::vector<float>{1, 5, 4, 5, 13}));
  EXPECT_EQ(small.value(), std::vector<float>{50});
}

TEST_F(Batching, TheRestOfACancelledRequestIsNeverRun) {
  ask(first, {1, 2, 3, 4, 5}, {3, 1, 1}, large);
  entered.wait();
  ask(second, {50}, {1}, small);
  first.cancel(loop::Io::left);
  opened.count_down();
  loop.run();
  EXPECT_FALSE(large);
  EXPECT_EQ(batches, (std::vector<Numbers>{{1, 2, 3}, {50}}));
}

TEST_F(Batching, AFailedBatchFailsItsRequest) {
  opened.count_down();
  ask(first, {1, 1, 1, 0, 0, 0, 1}, {3, 3, 1}, large);
  loop.run();
  EXPECT_EQ(large, failure("the card fell off"));
}

}  // namespace
}  // namespace linegate::node
