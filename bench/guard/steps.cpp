// Times each step of one run in twist mode, for the guard and its peers in turn, and prints a JSON line for each round.

#include <linegate/guard.h>

#include <random>

#include "guard/core/load.hpp"
#include "guard/core/playback.hpp"
#include "peers.hpp"
#include "timing.hpp"

namespace {

using namespace linegate;
using namespace linegate::guard;

constexpr int rounds = 5;
constexpr std::size_t steps = 30'000;
constexpr std::size_t sleeping_steps = 1500;

struct Sample {
  std::array<double, 6> twist;
  Joints position, velocity;
};

/// A policy that swings the tool about, and jumps to a new swing twice a second, from the singular pose at zero.
std::vector<Sample> record(const std::shared_ptr<const Config>& config, const std::vector<double>& start) {
  Guard guard{config, start};
  IdealRobot robot{*config, start};
  std::mt19937 random{1};
  std::array<double, 6> size{};
  std::array<std::size_t, cause_names.size()> causes{};
  std::vector<Sample> samples(steps);
  for (std::size_t k = 0; k < steps; ++k) {
    for (std::size_t i = 0; i < 6; ++i) {
      if (k % 500 == 0) size[i] = (random() / 2147483648.0 - 1) * (i < 3 ? 0.3 : 0.8);
      samples[k].twist[i] = size[i] * std::sin(2e-3 * k + i);
    }
    const Instant now{k * 1ms};
    const State state = robot.state(now);
    std::ranges::copy(state.position, samples[k].position.begin());
    std::ranges::copy(state.velocity, samples[k].velocity.begin());
    const Result result = guard.step({samples[k].twist, now}, state, now);
    ++causes[static_cast<std::size_t>(result.cause)];
    robot.follow(result);
  }
  fmt::print("{{\"pass\": {}, \"singular\": {}}}\n", 1.0 * causes[0] / steps,
             1.0 * causes[static_cast<std::size_t>(Cause::singularity)] / steps);
  return samples;
}

}  // namespace

int main(int argc, char** argv) {
  const auto config = load_config(argc == 2 ? argv[1] : "");
  if (!config) {
    fmt::print(stderr, "{}\n", config.error());
    return 2;
  }
  const auto& arm = std::get<ArmConfig>((*config)->groups[0]);
  std::vector<double> start;
  start.reserve(arm.limits.size());
  for (const JointLimits& limits : arm.limits) start.push_back(std::clamp(0.0, limits.low, limits.high));
  const auto samples = record(*config, start);
  lg_guard_config* c_config = lg_guard_config_load(argv[1], nullptr);
  const std::pair<const char*, PeerStep> peers[] = {{"Pinocchio + Eigen SVD", pinocchio_step(arm.chain)},
                                                    {"KDL", kdl_step(arm.chain)}};

  for (int round = 0; round <= rounds; ++round) {
    const bool sleeps = round == rounds;
    const std::size_t count = sleeps ? sleeping_steps : steps;
    Guard guard{*config, start};
    time_steps("guard", count, sleeps, [&](std::size_t k) {
      const Instant now{k * 1ms};
      return guard.step({samples[k].twist, now}, {{samples[k].position.data(), start.size()}, {}, now}, now).values[0];
    });
    for (const auto& [name, peer] : std::span{peers}.first(sleeps ? 1 : 2)) {
      time_steps(name, count, sleeps,
                 [&](std::size_t k) { return peer(samples[k].position.data(), samples[k].velocity.data()); });
    }
    if (sleeps) break;
    lg_guard* c_guard = lg_guard_create(c_config, start.data(), start.size(), nullptr);
    Joints safe;
    time_steps("guard through C", steps, false, [&](std::size_t k) {
      const auto now = static_cast<std::int64_t>(k) * 1'000'000;
      const lg_guard_command command{samples[k].twist.data(), 6, now};
      const lg_guard_state state{samples[k].position.data(), nullptr, start.size(), now};
      return lg_guard_step(c_guard, &command, &state, now, safe.data()).verdict;
    });
    lg_guard_destroy(c_guard);
  }
  lg_guard_config_free(c_config);
}
