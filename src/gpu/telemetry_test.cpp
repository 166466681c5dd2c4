#include "gpu/telemetry.hpp"

#include <gtest/gtest.h>

namespace linegate::gpu {
namespace {

TEST(Telemetry, WithNoDriverThereAreNoCardsAndAReason) {
  const Telemetry telemetry{"libno-such-driver.so.1"};
  EXPECT_TRUE(telemetry.cards().empty());
  EXPECT_NE(telemetry.absence().find("libno-such-driver.so.1"), std::string::npos);
}

TEST(Telemetry, AWholeCardGivesMemoryUtilisationAndEnergy) {
  const Telemetry telemetry{NVML_STAND_IN};
  ASSERT_EQ(telemetry.absence(), "");
  const Card card = telemetry.cards().at(0);
  EXPECT_EQ(card.uuid, "GPU-11111111-1111-1111-1111-111111111111");
  EXPECT_EQ(card.memory.value().total_bytes, 80ULL << 30);
  EXPECT_EQ(card.memory.value().used_bytes, 20ULL << 30);
  EXPECT_EQ(card.busy_percent, 62U);
  EXPECT_EQ(card.milliwatts, 350'000U);
  EXPECT_GT(card.millijoules.value(), 0U);
  EXPECT_EQ(card.mig_enabled, false) << "a mode that is only pending does not count";
}

TEST(Telemetry, ASplitCardListsSlicesPastEmptyPlacesAndHasNoUtilisation) {
  const Card card = Telemetry{NVML_STAND_IN}.cards().at(1);
  EXPECT_EQ(card.mig_enabled, true);
  EXPECT_FALSE(card.busy_percent);
  ASSERT_EQ(card.slices.size(), 2U);
  EXPECT_EQ(card.slices[0].compute_slices, 3U);
  EXPECT_EQ(card.slices[0].multiprocessors, 60U);
  EXPECT_EQ(card.slices[1].uuid, "MIG-44444444-4444-4444-4444-444444444444");
  EXPECT_EQ(card.slices[1].memory.value().total_bytes, 10ULL << 30);
}

}  // namespace
}  // namespace linegate::gpu
