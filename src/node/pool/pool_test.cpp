#include "node/pool/pool.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>

#include "node/pool/meter.hpp"

namespace linegate::node {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;

/// Host memory that the pool is told it cannot address, whose measured use can be raised from outside.
class Device final : public Memory {
 public:
  [[nodiscard]] std::string_view kind() const noexcept override { return "device"; }
  [[nodiscard]] bool is_host() const noexcept override { return false; }
  [[nodiscard]] std::uint64_t capacity() const override { return 8 * mebibyte; }
  [[nodiscard]] std::uint64_t used() const override { return host_->used() + overhead; }
  [[nodiscard]] std::uint64_t footprint(std::uint64_t bytes) const noexcept override { return host_->footprint(bytes); }
  [[nodiscard]] char* allocate(std::uint64_t bytes, std::uint64_t ceiling) override {
    char* address = host_->allocate(bytes, ceiling);
    if (host_->used() > ceiling) ++times_over;
    return address;
  }
  void scrub_and_free(char* address, std::uint64_t bytes) noexcept override { host_->scrub_and_free(address, bytes); }
  void trim() noexcept override { host_->trim(); }
  void write(char* address, std::string_view bytes) override { host_->write(address, bytes); }
  void read(const char* address, std::span<char> into) const override { host_->read(address, into); }

  std::uint64_t overhead = 0;
  std::atomic<int> times_over = 0;

 private:
  std::unique_ptr<Memory> host_ = host_memory();
};

struct Pooling : testing::Test {
  using Asked = loop::Task<Expected<Reservation, Pool::Refusal>>;

  Asked ask(std::uint64_t tenant, Pool::Need need) {
    return pool.reserve(waiters.emplace_back(loop), tenant, need, Instant::max());
  }
  /// Lets those that were granted meanwhile wake.
  void turn() {
    loop.post([this] { loop.stop(); });
    loop.run();
  }

  loop::Loop loop;
  std::list<loop::Waiter> waiters;
  Pool pool{std::make_unique<Device>(), Pool::ceiling_usual};
  Device& device = static_cast<Device&>(pool.memory());
};

TEST_F(Pooling, TheCeilingIsWhatTheDeviceHasAndAPayloadAboveItIsRefusedAtOnce) {
  EXPECT_EQ(pool.ceiling(), 8 * mebibyte);
  EXPECT_TRUE(ask(1, {8 * mebibyte - Buffer::padding, UINT64_MAX}).await_resume());
  EXPECT_EQ(ask(1, {8 * mebibyte - Buffer::padding + 1}).await_resume().error(), Pool::Refusal::too_large);
  EXPECT_EQ(ask(1, {UINT64_MAX}).await_resume().error(), Pool::Refusal::too_large);
}

TEST_F(Pooling, NoMoreCanBeTakenThanWasReservedAndWhatIsFreedReadsAsZeros) {
  Reservation reservation = ask(1, {100'000}).await_resume().value();
  const Block block = reservation.take(100'000).value();
  EXPECT_FALSE(reservation.take(1));
  EXPECT_TRUE(block.host().empty());
  block.write(99'994, "marker");
  Buffer storage;
  EXPECT_EQ(block.read(99'994, 6, storage), "marker");

  reservation.purge();
  const Block again = reservation.take(100'000).value();
  EXPECT_EQ(again.address(), block.address());
  EXPECT_EQ(again.read(0, 100'000, storage), std::string(100'000, '\0'));
  EXPECT_EQ(pool.holdings(1).scrubbed_bytes, 100'000U);
  EXPECT_EQ(pool.holdings(2).live_blocks, 0U);
}

TEST_F(Pooling, TheTenantThatHoldsLeastGoesFirstAndOneThatLeavesHoldsNobodyUp) {
  std::optional first = ask(1, {0, 3 * mebibyte}).await_resume().value();
  const auto second = ask(1, {0, 3 * mebibyte}).await_resume();
  Asked hog = ask(1, {0, 3 * mebibyte});
  Asked large = ask(2, {0, 7 * mebibyte});
  loop::Waiter& waiter_of_large = waiters.back();
  Asked small = ask(3, {0, 3 * mebibyte});
  first.reset();
  turn();
  EXPECT_FALSE(hog.await_ready() || large.await_ready() || small.await_ready());

  waiter_of_large.cancel(loop::Io::left);
  turn();
  EXPECT_EQ(large.await_resume().error(), Pool::Refusal::no_room);
  EXPECT_FALSE(hog.await_ready());
  ASSERT_TRUE(small.await_ready());
  EXPECT_TRUE(small.await_resume());
  turn();
  EXPECT_TRUE(hog.await_ready());
}

TEST_F(Pooling, TheBreakerIsOpenForAsLongAsMeasuredUseIsAboveTheCeiling) {
  device.overhead = 8 * mebibyte + 1;
  pool.check();
  Asked asked = ask(1, {1});
  EXPECT_TRUE(pool.status().breaker_open);
  EXPECT_FALSE(asked.await_ready());
  --device.overhead;
  pool.check();
  turn();
  EXPECT_FALSE(pool.status().breaker_open);
  EXPECT_TRUE(asked.await_ready());
}

struct Crowd {
  loop::Detached member(loop::Loop& its_loop, unsigned seed, int& left) {
    std::mt19937 random{seed};
    for (int round = 0; round < 60; ++round) {
      loop::Waiter waiter{its_loop};
      const Pool::Need need{random() % (1 << (random() % 22)), random() % (1 << (random() % 24))};
      const Instant deadline = random() % 4 == 0 ? its_loop.now() + 1ms : Instant::max();
      auto reservation = co_await pool.reserve(waiter, random() % 5, need, deadline);
      if (!reservation) continue;
      ++granted;
      EXPECT_LE(held += reservation->bytes(), pool.ceiling());
      const Block block = reservation->take(need.payload_bytes).value();
      for (std::uint64_t at = 0; at < block.size(); at += 4096) {
        EXPECT_EQ(std::exchange(block.address()[at], 'x'), '\0');
      }
      if (random() % 2 == 0) co_await waiter.sleep_until(its_loop.now() + 1ms);
      held -= reservation->bytes();
    }
    if (--left == 0) its_loop.stop();
  }

  Pool& pool;
  std::atomic<std::uint64_t> held = 0;
  std::atomic<int> granted = 0;
};

TEST_F(Pooling, UnderRandomConcurrentReservationsTheCeilingHoldsAndNothingLeaks) {
  const unsigned seed = std::random_device{}();
  SCOPED_TRACE(seed);
  Crowd crowd{pool};
  std::array<loop::Loop, 4> loops;
  {
    std::vector<std::jthread> threads;
    threads.reserve(loops.size());
    for (unsigned thread = 0; thread < loops.size(); ++thread) {
      threads.emplace_back([&, thread] {
        int left = 8;
        loops[thread].post([&] {
          for (unsigned member = 0; member < 8; ++member) crowd.member(loops[thread], seed + 8 * thread + member, left);
        });
        loops[thread].run();
      });
    }
  }
  EXPECT_GT(crowd.granted, 1200);
  EXPECT_EQ(device.times_over, 0);
  device.trim();
  const Pool::Status status = pool.status();
  EXPECT_EQ(status.reserved + status.used + status.waiting + status.live_blocks, 0U);
}

TEST(Meter, EachTenantIsHeldToItsOwnRateAndIdlingBanksNothing) {
  Meter meter;
  const Instant now{1h};
  EXPECT_EQ(meter.book(1, 2000, 1000, now, now), now);
  EXPECT_EQ(meter.book(2, 1, 1000, now, now), now);
  EXPECT_EQ(meter.book(1, 1000, 1000, now, now + 1s), std::nullopt);
  EXPECT_EQ(meter.book(1, 1000, 1000, now, now + 2s), now + 2s - Meter::burst);
  EXPECT_EQ(meter.book(1, 1000, 1000, now + 1h, now + 2h), now + 1h);
  EXPECT_EQ(meter.book(1, 1000, 1000, now + 1h, now + 2h), now + 1h + 1s - Meter::burst);
}

}  // namespace
}  // namespace linegate::node
