// The parts of the step that only some arms need.

#include <random>

#include "guard/core/planned_stop.hpp"
#include "guard/core/trial_test.hpp"

namespace linegate::guard {
namespace {

const Row bent{0, 0.4, 1.2, 0, 0.8, 0};
const std::string position_mode = example_arm + "period: 1ms\nmode: position\n";
const std::string twist_mode = example_arm + "period: 1ms\nmode: twist\n";

TEST(PlannedStop, FromAnyStateThatTheLimiterAllowsItComesToRestWithinTheJointsLimits) {
  std::mt19937_64 random{1};
  for (const int jerk : {40, 1000, 100000}) {
    const auto config = config_of(
        fmt::format("{}period: 8ms\nmode: position\nlimits: {{acceleration: 20, jerk: {}}}", example_arm, jerk));
    const auto& axes = std::get<ArmConfig>(config.value()->groups[0]).axes;
    Motion motion{};
    Joints push{};
    for (int k = 0; k < 1500; ++k) {
      if (random() % 15 == 0) push[random() % 6] = static_cast<double>(random() % 5) * 5e-4 - 1e-3;
      Joints next = push;
      confine(axes, motion, box_of(axes, motion), next);
      PlannedStop stop;
      plan_stop(axes, motion, next, stop);
      for (std::size_t i = 0; i < axes.size(); ++i) {
        const Rates& hard = axes[i].hard;
        JointStop::Point last = stop.joints[i].after(0);
        motion.position[i] = last.position;
        motion.velocity[i] = last.velocity;
        motion.acceleration[i] = last.acceleration;
        bool kept = true;
        for (int step = 1; step < stop.joints[i].steps() + 3; ++step) {
          const double position = stop.joints[i].after(step).position;
          const double acceleration = position - last.position - last.velocity;
          kept &=
              std::abs(acceleration - last.acceleration) <= hard.jerk && std::abs(acceleration) <= hard.acceleration;
          last = {position, position - last.position, acceleration};
          kept &= std::abs(last.velocity) <= hard.velocity * 1.0001 && std::abs(position) <= axes[i].high + 1e-5;
        }
        ASSERT_TRUE(kept) << "jerk " << jerk << ", step " << k << ", joint " << i;
      }
    }
  }
}

TEST(Backstop, ItHoldsTheToolsLimitsWhenTheEstimatesAreWrong) {
  for (const bool backstop : {false, true}) {
    Config config = *config_of(position_mode +
                               "limits: {acceleration: 10, jerk: 20, tool_speed: 0.8}\n"
                               "keep_in: {min: [0.3, -0.2, 0.3], max: [0.6, 0.2, 0.6]}")
                         .value();
    // Only the estimates use these.
    auto& arm = std::get<ArmConfig>(config.groups[0]);
    arm.swing_steps = 0;
    for (Axis& axis : arm.axes) axis.lever = 0;
    arm.aids.backstop = backstop;
    Trial trial{std::make_shared<const Config>(config), bent};
    double furthest = 0;
    for (const Row& target : {Row{2, 1, 0, 0, 0, 0}, Row{-2, 0, 2, 1, -1, 0}, bent}) {
      trial.hold(target, 3000);
      furthest = std::max(furthest, std::abs(trial.tip().origin.y));
    }
    EXPECT_EQ(trial.broken().empty(), backstop) << trial.broken();
    EXPECT_GT(furthest, 0.15);
    EXPECT_TRUE(!backstop || trial.position == bent);
  }
}

TEST(Leeway, AHeavyArmBrakesLateWhereItsWeightLeavesItTorque) {
  const std::string heavy = position_mode + "limits: {acceleration: 10, jerk: 5000, joints: {lift: {torque: 28}}}";
  const Row folded{0, -0.3, 2, 0, 0, 0};
  Trial stream{heavy, folded};
  EXPECT_LT(std::get<ArmConfig>(stream.guard.config().groups[0]).axes[1].brake.acceleration, 0.3e-6);
  for (int k = 0; k < 2000; ++k) {
    const Row command{0, -0.3 + 0.8 * std::pow(std::sin(1.5e-3 * k), 4), 2, 0, 0, 0};
    ASSERT_EQ(stream.step(command).cause, Cause::none) << k;
  }
  Trial jump{heavy, folded};
  EXPECT_EQ(jump.hold({0, 0.3, 2, 0, 0, 0}, 1100).verdict, Verdict::pass);
  jump.hold({0, 3, 0, 0, 0, 0}, 6000);
  EXPECT_EQ(jump.position[1], 1.9);
  EXPECT_EQ(stream.broken() + jump.broken(), "");
}

TEST(Leeway, GravityDoesNotHelpAHeavyArmPastASlowPolicysSmallJump) {
  const Row stretched{0, 1.4, 0, 0, 0, 0};
  const Row target{0, 1.435, 0, 0, 0, 0};
  Trial trial{
      position_mode + "command_period: 33ms\nlimits: {acceleration: 40, jerk: 5000, joints: {lift: {torque: 28}}}",
      stretched};
  double furthest = 0;
  for (int k = 0; k < 3000; ++k) {
    trial.step(k % 33 == 0 ? target : Row{});
    furthest = std::max(furthest, trial.position[1]);
  }
  EXPECT_LT(furthest, target[1] + 0.05);
  EXPECT_EQ(trial.position, target);
}

TEST(Redundancy, ASeventhJointStandsInForOneThatMeetsItsLimit) {
  std::string urdf = files::read_file("examples/guard/arm.urdf", 1 << 20).value();
  urdf.insert(urdf.find("<link"),
              "<link name='floor'/><joint name='rail' type='prismatic'><parent link='floor'/><child link='base'/>"
              "<axis xyz='0 1 0'/><limit lower='-1' upper='1' velocity='1' effort='500'/></joint>");
  for (const double room : {0.0, 0.02}) {
    Trial trial{
        twist_mode +
            fmt::format("limits: {{acceleration: 10, jerk: 5000, joints: {{pan: {{position: [-1, {}]}}}}}}", room),
        {0, 0, 0.4, 1.2, 0, 0.8, 0},
        urdf};
    const Vec3 from = trial.tip().origin;
    EXPECT_EQ(trial.hold({0, 0.2, 0, 0, 0, 0}, 1500).verdict, Verdict::pass);
    EXPECT_NEAR(trial.position[1], room, 1e-6);
    EXPECT_LT(norm(trial.tip().origin - from - Vec3{0, 0.3, 0}), 0.005);
    EXPECT_EQ(trial.hold({0, 0.9, 0, 0, 0, 0}, 1500).cause, Cause::position);
    EXPECT_LT(trial.speed(), 1e-6);
    EXPECT_EQ(trial.broken(), "");
  }
}

TEST(Course, ASteadyTwistKeepsItsLineThoughTheJerkIsLow) {
  for (const int jerk : {500, 100, 20}) {
    Trial trial{twist_mode + fmt::format("limits: {{acceleration: 10, jerk: {}}}", jerk), bent};
    const Vec3 from = trial.tip().origin;
    for (int k = 0; trial.tip().origin.y < 0.15; ++k) {
      ASSERT_LT(k, 800);
      trial.step({0, 5, 0, 0, 0, 0});
      const Vec3 moved = trial.tip().origin - from;
      ASSERT_LT(std::hypot(moved.x, moved.z), 0.001) << jerk;
    }
    EXPECT_EQ(trial.broken(), "");
  }
}

TEST(SlowPolicy, AStreamThatIsUnevenOrMissesASampleIsNotLimited) {
  for (const int jitter_ms : {0, 12}) {
    std::mt19937_64 random{1};
    Trial trial{position_mode + usual_limits + "command_period: 33ms", bent};
    Row last = bent;
    for (int k = 0, sample = 0, due = 0; k < 6500; ++k) {
      const bool speaks = k == due && k < 6000;
      if (speaks) {
        for (std::size_t i = 0; i < last.size(); ++i) last[i] = bent[i] + 0.4 * std::pow(std::sin(1.3e-3 * k), 4);
        sample += jitter_ms == 0 && sample % 7 == 6 ? 2 : 1;
        due = sample * 100 / 3 + static_cast<int>(random() % (2 * jitter_ms + 1)) - jitter_ms;
      }
      const Cause cause = trial.step(speaks ? last : k >= 6200 ? last : Row{}).cause;
      ASSERT_TRUE(k >= 6000 || cause == Cause::none) << name_of(cause) << " in step " << k;
    }
    EXPECT_EQ(trial.position, last);
  }
}

}  // namespace
}  // namespace linegate::guard
