#include "gate/spool/spool.hpp"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "gate/spool/body.hpp"

namespace linegate::spool {
namespace {

namespace fs = std::filesystem;

class Staging : public testing::Test {
 protected:
  Owner owner(TenantId tenant = 1) { return {*spool, disk, waiter, settings, tenant, Instant::max()}; }

  template <class T>
  T finish(loop::Task<T> task) {
    if (!task.await_ready()) {
      [](loop::Task<T>& awaited, loop::Loop& its_loop) -> loop::Detached {
        struct Ended : std::suspend_always {
          loop::Task<T>& task;
          void await_suspend(std::coroutine_handle<> next) { task.await_suspend(next); }
        };
        co_await Ended{{}, awaited};
        its_loop.stop();
      }(task, loop);
      loop.run();
    }
    return task.await_resume();
  }

  static Body body_of(std::string_view text) {
    Buffer bytes;
    bytes.append("head");
    bytes.append(text);
    Body body;
    body.adopt(std::move(bytes), 4, {});
    return body;
  }

  /// The staging file has no name, but this process has it open.
  static fs::path staging_file() {
    for (const auto& open : fs::directory_iterator{"/proc/self/fd"}) {
      if (std::error_code gone; fs::read_symlink(open, gone).filename().string().starts_with("waiting-")) return open;
    }
    return {};
  }

  const std::string text = "secret" + std::string(100'000, 'x');
  Settings settings{.memory_bytes = 150'000};
  std::unique_ptr<Spool> spool = *Spool::open(testing::TempDir(), [](std::string_view) {});
  Budget& line = spool->lines[1];
  loop::Loop loop;
  loop::Waiter waiter{loop};
  Disk disk{loop};
};

TEST_F(Staging, ABodyGoesToDiskOnlyPastItsOwnLinesBudgetAndComesBackInPlace) {
  Body first = body_of(text);
  Body second = body_of(text);
  Body elsewhere = body_of(text);
  const std::string_view view = second.view();
  ASSERT_TRUE(finish(first.park(owner(), line)));
  ASSERT_TRUE(finish(second.park(owner(), line)));
  ASSERT_TRUE(finish(elsewhere.park(owner(), spool->lines[2])));
  EXPECT_FALSE(first.is_parked() || elsewhere.is_parked());
  EXPECT_EQ(view, std::string(text.size(), '\0'));

  std::stringstream stored;
  stored << std::ifstream{staging_file()}.rdbuf();
  EXPECT_EQ(stored.view().size(), text.size());
  EXPECT_FALSE(stored.view().contains("secret") || stored.view().contains("xxxxxxxx"));

  for (int again = 0; again < 2; ++again) {
    ASSERT_TRUE(finish(second.recall(owner(), line)));
    EXPECT_EQ(view, text);
    ASSERT_TRUE(finish(second.park(owner(), line)));
    EXPECT_EQ(spool->bytes(), text.size());
  }
  second = {};
  EXPECT_EQ(spool->bytes(), 0);
}

TEST_F(Staging, AChangedEntryIsNeverServed) {
  settings.memory_bytes = 0;
  Body body = body_of(text);
  ASSERT_TRUE(finish(body.park(owner(), line)));
  std::fstream{staging_file()}.seekp(500).write("????", 4);
  for (int again = 0; again < 2; ++again)
    EXPECT_EQ(finish(body.recall(owner(), line)), unexpected(Trouble::disk_failed));
}

TEST_F(Staging, ATenantCannotFillTheSpoolAndARefusedBodyIsIntact) {
  settings = {.memory_bytes = 0, .bytes = 2 * text.size(), .tenant_bytes = text.size()};
  std::array bodies{body_of(text), body_of(text), body_of(text)};
  EXPECT_TRUE(finish(bodies[0].park(owner(1), line)));
  EXPECT_EQ(finish(bodies[1].park(owner(1), line)), unexpected(Trouble::tenant_full));
  EXPECT_EQ(bodies[1].view(), text);
  EXPECT_TRUE(finish(bodies[1].park(owner(2), line)));
  EXPECT_EQ(finish(bodies[2].park(owner(3), line)), unexpected(Trouble::full));
}

TEST_F(Staging, AQuietTenantPassesBeforeANoisyOnesBacklog) {
  Claim held = line.try_pass(1, 100, 200);
  loop::Waiter other{loop};
  auto noisy = line.pass(waiter, 1, 100, 200, Instant::max());
  auto quiet = line.pass(other, 2, 100, 200, Instant::max());
  held = {};
  held = finish(std::move(quiet));
  EXPECT_TRUE(held);
  EXPECT_FALSE(noisy.await_ready());

  waiter.cancel(loop::Io::left);
  EXPECT_FALSE(finish(std::move(noisy)));
  held = {};
  EXPECT_TRUE(line.try_pass(3, 5000, 200));
}

}  // namespace
}  // namespace linegate::spool
