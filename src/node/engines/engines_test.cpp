#include <gtest/gtest.h>

#include <fstream>

#include "common/files/file.hpp"
#include "node/engines/adapters.hpp"
#include "node/engines/confine.hpp"
#include "node/engines/driver.hpp"
#include "node/engines/gauges.hpp"

namespace linegate::node {
namespace {

namespace fs = std::filesystem;
using Step = Adapters::Step;

TEST(Adapters, OneInUseIsNotUnloadedYetCannotKeepAnotherOutForEver) {
  loop::Loop loop;
  std::array<loop::Waiter, 2> waiters{loop::Waiter{loop}, loop::Waiter{loop}};
  Adapters adapters{2, 1, [] {}};
  const auto take = [&](Step step) {
    ASSERT_EQ(adapters.next(), step);
    adapters.finish(step, {});
    for (auto& waiter : waiters) waiter.wake();
  };
  take({0, true});
  auto first = adapters.use(waiters[0], 0, Instant::max()).await_resume().value();
  adapters.expect(1);
  EXPECT_EQ(adapters.next(), std::nullopt);

  auto wanted = adapters.use(waiters[0], 1, Instant::max());
  EXPECT_EQ(adapters.next(), std::nullopt);
  auto again = adapters.use(waiters[1], 0, Instant::max());
  EXPECT_FALSE(again.await_ready());
  first.reset();
  take({0, false});
  take({1, true});
  ASSERT_TRUE(wanted.await_ready());
  EXPECT_EQ(adapters.next(), std::nullopt);

  adapters.forget("it died");
  waiters[1].wake();
  EXPECT_EQ(again.await_resume().error(), "it died");
  EXPECT_EQ(adapters.next(), (Step{0, true}));
}

TEST(Adapters, OneWithALongRequestStaysIfAnotherFallsIdleOrNobodyNeedsItsPlace) {
  loop::Loop loop;
  std::array<loop::Waiter, 2> waiters{loop::Waiter{loop}, loop::Waiter{loop}};
  int wakes = 0;
  Adapters adapters{3, 2, [&] { ++wakes; }};
  while (const auto step = adapters.next()) adapters.finish(*step, {});
  const auto slow = adapters.use(waiters[0], 0, Instant::max()).await_resume().value();
  auto quick = adapters.use(waiters[0], 1, Instant::max()).await_resume().value();

  loop::Waiter impatient{loop};
  auto given_up = adapters.use(impatient, 2, Instant::max());
  EXPECT_EQ(adapters.next(), std::nullopt);
  auto held_back = adapters.use(waiters[0], 0, Instant::max());
  wakes = 0;
  impatient.cancel(loop::Io::left);
  EXPECT_EQ(wakes, 1);
  EXPECT_EQ(adapters.next(), std::nullopt);
  waiters[0].wake();
  EXPECT_TRUE(held_back.await_ready());

  quick = adapters.use(waiters[0], 1, Instant::max()).await_resume().value();
  auto wanted = adapters.use(waiters[1], 2, Instant::max());
  EXPECT_EQ(adapters.next(), std::nullopt);
  wakes = 0;
  quick.reset();
  EXPECT_EQ(wakes, 1);
  for (const Step step : {Step{1, false}, Step{2, true}}) {
    EXPECT_EQ(adapters.next(), step);
    adapters.finish(step, {});
  }
  waiters[1].wake();
  EXPECT_TRUE(wanted.await_ready());
}

TEST(Driver, TheSizeOfTheCacheIsReadFromEitherEngine) {
  const EngineSettings vllm{.kind = EngineSettings::Kind::vllm};
  EXPECT_EQ(driver::read_capacity(vllm, R"(vllm:cache_config_info{block_size="16",engine="0",num_gpu_blocks="10"} 1.0
vllm:cache_config_info{block_size="16",engine="1",kv_cache_size_tokens="7",num_gpu_blocks="10"} 1.0)"),
            167U);
  EXPECT_EQ(driver::read_capacity(vllm, R"(vllm:cache_config_info{block_size="16",num_gpu_blocks="None"} 1.0)"),
            std::nullopt);
  EXPECT_EQ(driver::read_capacity({}, R"({"default_generation_settings":{"n_ctx":4096}})"), 4096U);
}

/// A folder that plays a part of /sys.
struct Kernel : testing::Test {
  ~Kernel() override { fs::remove_all(root); }

  void put(const std::string& file, std::string_view text) const {
    fs::create_directories((root / file).parent_path());
    std::ofstream{root / file} << text;
  }
  [[nodiscard]] std::string get(const std::string& file) const { return files::read_file(root / file, 4096).value(); }

  fs::path root = fs::temp_directory_path() / fmt::format("linegate-kernel-{}", getpid());
  std::string group = fmt::format("linegate-{}-base", getpid());
};

TEST_F(Kernel, LimitsGoOnGroupsOfTheEnginesOwnOrTheLaunchFails) {
  const EngineSettings engine{.name = "base", .partition = {{}, {0, 1, 2, 5}, 1 << 30, 30}};
  const Controls controls{root / "cgroup", root / "resctrl"};
  Launch launch;
  EXPECT_TRUE(confine(engine, controls, launch).error().starts_with("partition.memory needs"));
  put("cgroup/cgroup.controllers", "cpuset cpu memory\n");
  EXPECT_TRUE(confine(engine, controls, launch).error().starts_with("partition.bandwidth needs"));

  for (const auto& [whole, share] : {std::pair{"    MB:0=100;1=100", "MB:0=30;1=30\n"}, {"MB:0=2048", "MB:0=614\n"}}) {
    put("resctrl/schemata", fmt::format("    L3:0=ffff\n{}\n", whole));
    ASSERT_TRUE(confine(engine, controls, launch = {}));
    EXPECT_EQ(get("resctrl/" + group + "/schemata"), share);
  }
  EXPECT_EQ(get("cgroup/" + group + "/memory.max"), "1073741824");
  EXPECT_EQ(get("cgroup/" + group + "/cpuset.cpus"), "0-2,5");
  EXPECT_EQ(launch.joins, (std::vector{root / "cgroup" / group / "cgroup.procs", root / "resctrl" / group / "tasks"}));
  EXPECT_EQ(launch.environment.at("CUDA_VISIBLE_DEVICES"), "");
}

TEST_F(Kernel, PowerIsDividedByPartitionAndThenAmongTheRequestsThatRan) {
  const std::vector<EngineSettings> engines{
      {.partition = {.gpus = {"MIG-a"}}}, {.partition = {.cores = {0, 1}}}, {.kind = EngineSettings::Kind::url}};
  Gauges gauges{engines, root, 8};
  const auto read = [&](std::uint64_t microjoules, std::uint64_t millijoules, Duration slot_time, Instant now) {
    for (const auto& [zone, name] : {std::pair{"intel-rapl:0/", "package-0"}, {"intel-rapl:0:0/", "core"}}) {
      put(zone + std::string{"name"}, name);
      put(zone + std::string{"energy_uj"}, std::to_string(microjoules));
      put(zone + std::string{"max_energy_range_uj"}, "1000000000");
    }
    const gpu::Card card{.uuid = "GPU-a",
                         .millijoules = millijoules,
                         .slices = {{"MIG-a", "", 1, 16, gpu::MemoryUse{10, 7}}, {"MIG-b", "", 3, 48}}};
    return gauges.read({card}, std::vector<Gauges::Activity>{{0, slot_time}, {}, {}}, now);
  };
  EXPECT_EQ(read(900'000'000, 0, 0s, Instant{10s}).watts, std::nullopt);

  // In two seconds the package's count wraps by 160 J, the card uses 800 J, and four requests run on the slice.
  const auto reading = read(60'000'000, 800'000, 8s, Instant{12s});
  EXPECT_EQ(reading.watts, 480);
  EXPECT_EQ(reading.engines[0].watts, 100);
  EXPECT_EQ(reading.engines[0].slot_watts, 25);
  EXPECT_EQ(reading.engines[0].memory, 7U);
  EXPECT_EQ(reading.engines[1].watts, 20);
  EXPECT_EQ(reading.engines[1].slot_watts, std::nullopt);
  EXPECT_EQ(reading.engines[2].watts, std::nullopt);
  EXPECT_EQ(read(60'000'001, 800'001, 8s, Instant{13s}).engines[0].slot_watts, 25);
}

}  // namespace
}  // namespace linegate::node
