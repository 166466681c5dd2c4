#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "node/plan/layout.hpp"

namespace linegate::node {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;

TEST(Layout, ACardIsKnownByItsNameAndItsMemory) {
  EXPECT_EQ(find_card_model("NVIDIA H100 80GB HBM3", 81'559 * mebibyte)->name, "H100-80GB");
  EXPECT_EQ(find_card_model("NVIDIA H100 NVL", 95'830 * mebibyte)->name, "H100-94GB");
  EXPECT_EQ(find_card_model("NVIDIA H200", 143'771 * mebibyte)->name, "H200-141GB");
  EXPECT_EQ(find_card_model("NVIDIA A100-SXM4-40GB", 40'960 * mebibyte)->name, "A100-40GB");
  EXPECT_EQ(find_card_model("NVIDIA RTX A1000", 8192 * mebibyte), nullptr);
}

TEST(Layout, SevenSmallEnginesFitOnACardAndEightDoNot) {
  const std::array card{find_card_model("H100", 81'559 * mebibyte)};
  EXPECT_TRUE(lay_out(std::vector(7, 1000 * mebibyte), card));
  EXPECT_FALSE(lay_out(std::vector(8, 1000 * mebibyte), card));
}

TEST(Layout, SlicesHoldTheirEnginesAndNeverOverlap) {
  const unsigned seed = std::random_device{}();
  SCOPED_TRACE(seed);
  std::mt19937 random{seed};
  for (const CardModel& model : card_models()) {
    const std::vector cards(1 + random() % 2, &model);
    std::vector<std::uint64_t> needs;
    for (;;) {
      needs.push_back(model.profiles.back().bytes / (1 + random() % 12));
      const auto layout = lay_out(needs, cards);
      ASSERT_TRUE(layout || needs.size() > cards.size());
      if (!layout) break;
      std::vector<unsigned> taken(cards.size());
      std::vector<unsigned> compute(cards.size());
      for (std::size_t i = 0; i < needs.size(); ++i) {
        const auto& [card, profile, start] = (*layout)[i];
        const unsigned run = ((1U << profile->parts) - 1) << start;
        EXPECT_GE(profile->bytes, needs[i]);
        EXPECT_TRUE(std::ranges::contains(profile->starts, start));
        EXPECT_EQ(std::exchange(taken[card], taken[card] | run) & run, 0U);
        EXPECT_LE(compute[card] += profile->compute, model.profiles.back().compute);
      }
    }
  }
}

}  // namespace
}  // namespace linegate::node
