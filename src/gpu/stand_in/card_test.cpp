#include "gpu/stand_in/card.hpp"

#include <gtest/gtest.h>

#include "gpu/device.hpp"
#include "gpu/reference_test.hpp"

namespace linegate::gpu {
namespace {

TEST(Card, NothingIsLeftInPinnedOrFreedMemory) {
  const auto device = open_device(card::uuid, 256 << 20);
  std::string marker((4 << 20) + 3, 'm');
  char* address = device->allocate(marker.size());
  device->write(address, marker);
  EXPECT_EQ(card::residue(), 0U);
  device->read(address, marker);
  device->scrub_and_free(address, marker.size());

  const auto encoder = device->load_encoder(RandomModel{64, 1}.model);
  char* workspace = device->allocate(encoder->workspace_bytes());
  encoder->start(workspace);
  std::vector<float> mean(64);
  encoder->encode(std::vector<std::uint32_t>{7, 8, 9}, std::vector<std::uint32_t>{3}, mean);
  device->scrub_and_free(workspace, encoder->workspace_bytes());
  EXPECT_EQ(card::residue(), 0U);
}

TEST(Card, MemoryThatFailsItsReadBackIsNotFreed) {
  const auto device = open_device(card::uuid, 1 << 20);
  for (const std::uint64_t size : {4096, 4099}) {
    char* address = device->allocate(size);
    card::fail_next_scrub();
    EXPECT_THROW(device->scrub_and_free(address, size), Failure);
    EXPECT_EQ(device->used(), size);
    device->scrub_and_free(address, size);
  }
}

}  // namespace
}  // namespace linegate::gpu
