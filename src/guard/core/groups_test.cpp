// Arms and grippers under one guard.

#include <random>

#include "guard/core/trial_test.hpp"

namespace linegate::guard {
namespace {

const Row bent{0, 0.4, 1.2, 0, 0.8, 0};

Row joined(std::initializer_list<Row> parts) {
  Row all;
  for (const Row& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

std::string arm_named(const std::string& name, const std::string& settings) {
  return fmt::format("  {}: {{urdf: examples/guard/arm.urdf, limits: {{acceleration: 10, jerk: 5000}}, {}}}\n", name,
                     settings);
}

const std::string groups = "period: 1ms\ngroups:\n";
const std::string grip = "  grip: {type: gripper, limits: {position: [0, 1]}}\n";

TEST(Groups, EachArmMovesAsItWouldAloneAndOneFaultStopsAll) {
  Trial both{groups + arm_named("a", "mode: position") + grip + arm_named("b", "mode: twist, base_xyz: [0, 1, 0]"),
             joined({bent, {1}, bent})};
  Trial a{example_arm + usual_limits + "period: 1ms\nmode: position", bent};
  Trial b{example_arm + usual_limits + "period: 1ms\nmode: twist", bent};
  const Row target{2, 0, 0, 1, 0, 0};
  const Row twist{0, 0.2, 0, 0, 0, 0};
  for (int k = 0; k < 700; ++k) {
    if (k == 300) a.guard.stop(), b.guard.stop();
    both.step(joined({target, {k == 300 ? std::nan("") : 0}, twist}));
    a.step(target);
    b.step(twist);
    ASSERT_EQ(both.sent(), joined({a.sent(), {0}, b.sent()})) << k;
  }
  EXPECT_EQ(both.result.cause, Cause::bad_command);
  EXPECT_EQ(both.speed(), 0);
  EXPECT_EQ(both.guard.config().inputs[6], "grip");
  EXPECT_EQ(both.guard.config().inputs[7], "b.vx");
  EXPECT_EQ(both.guard.config().outputs[7], "b.pan");
}

TEST(Groups, TheWorldsPlanesBoundEachTipFromWhereItsBaseStands) {
  Trial trial{"keep_out: {point: [0, 0, 0.9], normal: [0, 0, 1]}\n" + groups +
                  arm_named("a", "mode: twist, base_xyz: [3, 1, 0.5], base_rpy: [0, 0, 1]"),
              bent};
  EXPECT_EQ(trial.hold({0, 0, -0.3, 0, 0, 0}, 1500).cause, Cause::keep_out);
  EXPECT_NEAR(trial.tip().origin.z, 0.402, 0.001);
}

TEST(Groups, TwoArmsOfOneUrdfStandWhereItPutsThem) {
  std::string urdf = "<robot name='two'><link name='body'/>";
  for (const auto& [side, y] : {std::pair{"l", 0.3}, {"r", -0.3}}) {
    urdf += fmt::format(
        "<link name='{0}0'/><link name='{0}1'/><joint name='{0}_mount' type='fixed'><parent link='body'/>"
        "<child link='{0}0'/><origin xyz='0 {1} 1' rpy='{1} 0 0'/></joint><joint name='{0}_pan' type='revolute'>"
        "<parent link='{0}0'/><child link='{0}1'/><limit lower='-1' upper='1' velocity='1' effort='1'/></joint>",
        side, y);
  }
  const auto config = config_of(groups + arm_named("left", "mode: position, base: l0, tip: l1") +
                                    arm_named("right", "mode: velocity, base: r0, tip: r1"),
                                urdf + "</robot>")
                          .value();
  const auto& right = std::get<ArmConfig>(config->groups[1]);
  EXPECT_EQ(right.world_from_base.origin.y, -0.3);
  EXPECT_NEAR(right.gravity.y, 9.81 * std::sin(0.3), 1e-9);
  EXPECT_EQ(config->outputs, (std::vector<std::string>{"left.l_pan", "right.r_pan"}));
}

TEST(Gripper, ItKeepsItsGripThroughSilenceAStopAndAReset) {
  Trial trial{load_config("examples/guard/two-arms.yaml").value(), joined({bent, {0.04}, bent, {0.04}})};
  // Both close on something 3 cm wide.
  const Row measured = joined({bent, {0.03}, bent, {0.03}});
  const Row closed = joined({bent, {0}, bent, {0}});
  const auto run = [&](const Row& command, int steps) {
    for (int k = 0; k < steps; ++k) trial.step({k % 33 == 0 ? command : Row{}, trial.now}, {measured, {}, trial.now});
    return trial.result;
  };
  EXPECT_EQ(run(closed, 165).cause, Cause::velocity);
  EXPECT_NEAR(trial.sent()[6], 0.03, 2e-4);
  EXPECT_EQ(trial.sent()[13], 0);
  EXPECT_EQ(run(closed, 330).verdict, Verdict::pass);
  EXPECT_EQ(run({}, 300).cause, Cause::no_command);
  EXPECT_EQ(run({}, 300).cause, Cause::command_timeout);
  EXPECT_EQ(run(measured, 200).verdict, Verdict::stop);
  EXPECT_EQ(trial.sent(), closed);
  ASSERT_TRUE(trial.guard.reset(measured));
  run({}, 10);
  EXPECT_EQ(trial.sent(), closed);
}

TEST(Gripper, AStepIsSentWholeAndInTimeWithTheArm) {
  Trial trial{"command_period: 33ms\n" + groups + grip, {1}};
  for (int k = 0; k < 1000; ++k) {
    const auto asked = [](int step) { return step < 0 || step / 99 % 2 == 0 ? 1.0 : 0.0; };
    ASSERT_EQ(trial.step(k % 33 == 0 ? Row{asked(k)} : Row{}).verdict, Verdict::pass);
    ASSERT_EQ(trial.sent()[0], asked(k - 65)) << k;
  }
}

TEST(Gripper, AForceIsCappedRampedAndKeptInAStop) {
  Trial trial{groups + "  grip: {type: gripper, mode: torque, limits: {torque: 20, torque_rate: 100}}", {0.04}};
  EXPECT_EQ(trial.hold({-10}, 50).cause, Cause::torque_rate);
  EXPECT_NEAR(trial.sent()[0], -5, 1e-6);
  EXPECT_EQ(trial.hold({-50}, 300).cause, Cause::torque);
  trial.guard.stop();
  EXPECT_FALSE(trial.hold({0}, 50).brakes);
  EXPECT_EQ(trial.sent()[0], -20);
}

TEST(Groups, AMistakeIsRefusedByName) {
  const std::string arm = arm_named("a", "mode: position");
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {groups, "groups is empty"},
      {usual_limits + groups + arm, "each group has its own limits"},
      {groups + arm + arm_named("b", "mode: position"), "a and b both move pan"},
      {groups + arm + arm_named("A", "mode: position"), "the name A is taken"},
      {groups + arm_named("a.b", "mode: position"), "cannot name a group"},
      {groups + arm_named("a", "mode: position, base: shoulder"), "moves with joint pan"},
      {groups + arm_named("a", "mode: position, period: 1ms"), "period"},
      {groups + "  grip: {type: gripper}", "add \"position: [low, high]\""},
      {groups + "  grip: {type: gripper, mode: torque}", "groups.grip.limits.torque"},
      {groups + "  grip: {type: gripper, limits: {position: [0, 1], velocity: 0}}", "velocity is 0"}};
  for (const auto& [yaml, message] : mistakes) {
    const auto config = config_of(yaml);
    ASSERT_FALSE(config) << yaml;
    EXPECT_NE(config.error().find(message), std::string::npos) << config.error();
  }
}

/// A 30 Hz policy that needs 100 to 300 ms for each chunk, whose first row is for the time at which it looked.
/// Returns the share of the steps that passed. `plan(t, chunk)` is the row for a time.
double run_with_jitter(Trial& trial, std::uint64_t seed, int rows, const auto& plan) {
  constexpr int steps = 6000;
  std::mt19937_64 random{seed};
  const Duration spacing = trial.guard.config().timing.command_period;
  Instant looked = trial.now;
  Instant arrives = looked + 100ms;
  int passed = 0;
  for (int k = 0, chunks = 0; k < steps; ++k) {
    Row chunk;
    const Instant stamp = looked;
    if (trial.now >= arrives) {
      for (int row = 0; row < rows; ++row) {
        std::ranges::copy(plan(seconds_of(stamp.time_since_epoch() + spacing * row), chunks), back_inserter(chunk));
      }
      ++chunks;
      looked = trial.now;
      arrives = looked + 100ms + Duration{random() % 200'000'001};
    }
    const Result result = trial.step({chunk, stamp}, trial.robot.state(trial.now));
    EXPECT_NE(result.verdict, Verdict::stop) << name_of(result.cause) << " in step " << k << ", seed " << seed;
    if (result.verdict == Verdict::stop) break;
    passed += result.verdict == Verdict::pass;
  }
  EXPECT_EQ(trial.broken(), "") << "seed " << seed;
  return 1.0 * passed / steps;
}

TEST(Jitter, ChunksThatAreLateBy100To300MsCauseNoStopAndBreakNoLimit) {
  const auto two_arms = load_config("examples/guard/two-arms.yaml").value();
  const auto one_arm = config_of(example_arm + usual_limits + "mode: position\nperiod: 1ms\ncommand_period: 33.333ms");
  // Each chunk disagrees with the last by `error`. Eight rows often end before they arrive.
  for (const auto& [rows, error] : {std::pair{50, 0.01}, {16, 0.5}, {8, 0.1}}) {
    const auto arm = [&](double t, int chunk) {
      Row row = bent;
      for (double& q : row) q += 0.3 * std::pow(std::sin(t), 4) + error * std::sin(2.4 * chunk);
      return row;
    };
    const auto whole = [&](double t, int chunk) {
      const double opening = std::sin(0.9 * t) > 0 ? 0.04 : 0;
      return joined({arm(t, chunk), {0.04}, arm(t, -chunk), {opening}});
    };
    Trial alone{one_arm.value(), bent};
    Trial all{two_arms, joined({bent, {0.04}, bent, {0.04}})};
    const double passed =
        std::min(run_with_jitter(alone, rows, rows, arm), run_with_jitter(all, rows + 1, rows, whole));
    // Chunks that last until the next has come, and nearly agree, are followed with nothing to limit.
    EXPECT_GT(passed, rows == 50 ? 0.97 : 0);
  }
}

}  // namespace
}  // namespace linegate::guard
