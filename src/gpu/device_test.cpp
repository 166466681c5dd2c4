// What must hold on a card and on the stand-in alike. LINEGATE_GPU names the card; LINEGATE_EVERY_LENGTH tries 1 to
// 512.

#include "gpu/device.hpp"

#include <gtest/gtest.h>

#include "gpu/reference_test.hpp"

namespace linegate::gpu {
namespace {

constexpr std::uint64_t ceiling = 256 << 20;

class OnDevice : public testing::Test {
 protected:
  void SetUp() override {
    const char* uuid = std::getenv("LINEGATE_GPU");
    if (uuid == nullptr) GTEST_SKIP() << "skipped: set LINEGATE_GPU to a UUID from nvidia-smi -L";
    device = open_device(uuid, ceiling);
  }

  void TearDown() override {
    if (workspace != nullptr) device->scrub_and_free(workspace, encoder->workspace_bytes());
  }

  void load(const Model& model) {
    encoder = device->load_encoder(model);
    workspace = device->allocate(encoder->workspace_bytes());
    encoder->start(workspace);
  }

  /// The largest difference from the reference in any number of any mean.
  float error_of(const Model& model, const std::vector<std::uint32_t>& lengths) {
    std::vector<std::uint32_t> tokens(std::reduce(lengths.begin(), lengths.end()));
    std::ranges::generate(tokens, [&] { return random() % RandomModel::words; });
    std::vector<float> means(lengths.size() * model.width, NAN);
    encoder->encode(tokens, lengths, means);
    float worst = 0;
    const float* mean = means.data();
    for (std::span rest{tokens}; const std::uint32_t length : lengths) {
      for (const float expected : reference::mean_of(model, rest.first(length))) {
        const float error = std::abs(*mean++ - expected);
        worst = std::isnan(error) ? INFINITY : std::max(worst, error);
      }
      rest = rest.subspan(length);
    }
    return worst;
  }

  std::unique_ptr<Device> device;
  std::unique_ptr<Encoder> encoder;
  char* workspace = nullptr;
  std::mt19937 random{2};
};

// Numbers are about 1, and half precision has three digits.
constexpr float tolerance = 0.012F;

TEST_F(OnDevice, BytesComeBackAtEverySizeAroundThePinnedBuffers) {
  for (const std::size_t size : {1, 17, (2 << 20) - 1, 2 << 20, (4 << 20) + 1, (6 << 20) + 5}) {
    std::string sent(size, 0);
    for (std::size_t i = 0; i < size; ++i) sent[i] = static_cast<char>(i % 251 + 1);
    char* address = device->allocate(size);
    device->write(address, sent);
    std::string received(size, 0);
    device->read(address, received);
    EXPECT_TRUE(received == sent) << size;
    device->scrub_and_free(address, size);
  }
}

TEST_F(OnDevice, TheCeilingIsHardAndRoomComesBack) {
  constexpr std::uint64_t most = ceiling / 8 * 5;
  char* first = device->allocate(most);
  ASSERT_NE(first, nullptr);
  EXPECT_GE(device->used(), most);
  EXPECT_EQ(device->allocate(most), nullptr);
  device->scrub_and_free(first, most);
  device->trim();
  EXPECT_EQ(device->used(), 0U);
}

TEST_F(OnDevice, OneSequenceEqualsTheReferenceAtEveryEdgeOfATile) {
  const RandomModel small{64, 1};
  load(small.model);
  std::vector<std::uint32_t> lengths{1, 2, 8, 9, 16, 17, 63, 64, 65, 129};
  if (std::getenv("LINEGATE_EVERY_LENGTH") != nullptr) {
    lengths.resize(512);
    std::iota(lengths.begin(), lengths.end(), 1);
  }
  for (const std::uint32_t length : lengths) EXPECT_LT(error_of(small.model, {length}), tolerance) << length;
}

TEST_F(OnDevice, SequencesOfABatchDoNotSeeEachOtherAndLeaveNothingBehind) {
  const RandomModel small{128, 2};
  load(small.model);
  EXPECT_LT(error_of(small.model, {3, 21, 1, 5}), tolerance) << "as a graph";
  EXPECT_LT(error_of(small.model, {2, 1, 3, 1, 1, 18, 1, 1, 2, 1, 1, 1, 4, 1, 1, 1, 2}), tolerance)
      << "launch by launch";

  std::string left(2 << 20, 1);
  device->read(workspace, left);
  EXPECT_EQ(left.find_first_not_of('\0'), std::string::npos);
}

TEST_F(OnDevice, WhatTheKernelsCannotTakeIsRefused) {
  RandomModel small{64, 1};
  load(small.model);
  std::vector<float> mean(64);
  using Numbers = std::vector<std::uint32_t>;
  EXPECT_THROW(encoder->encode(Numbers{RandomModel::words}, Numbers{1}, mean), Failure);
  EXPECT_THROW(encoder->encode(Numbers(513), Numbers{513}, mean), Failure);
  EXPECT_THROW(encoder->encode(Numbers(3), Numbers{4}, mean), Failure);
  small.model.layers[0].mixing.bias = small.model.words;
  EXPECT_THROW(std::ignore = device->load_encoder(small.model), Failure);
  EXPECT_THROW(std::ignore = open_device("GPU-none", ceiling), Failure);
}

}  // namespace
}  // namespace linegate::gpu
