// What recording adds to a step: bench_vehicle CONFIG. Prints nanoseconds, plain and recorded, for each pair of runs.

#include <cmath>

#include "guard/core/playback.hpp"
#include "guard/record/recorder.hpp"

using namespace linegate;

int main(int argc, char** argv) {
  constexpr int pairs = 41;
  constexpr std::size_t steps = 30'000;  // More than the ring holds, so its memory is as cold as in use.
  const Expected<record::Setup> setup =
      argc == 2 ? record::load_setup(argv[1]) : failure("usage: bench_vehicle CONFIG");
  if (!setup) {
    fmt::print(stderr, "{}\n", setup.error());
    return 2;
  }
  const guard::Config& config = *setup->config;
  const std::size_t width = config.inputs.size();
  std::vector<double> commands(steps * width);
  for (std::size_t i = 0; i < commands.size(); ++i) {
    const std::size_t step = i / width;
    commands[i] = 0.3 * std::sin(static_cast<double>(step) * seconds_of(config.timing.period));
  }
  record::Recorder recorder = record::Recorder::create(*setup, 128).value();

  const auto time = [&](const auto& take) {
    const std::vector<double> start(config.outputs.size());
    guard::Guard guard{setup->config, start};
    guard::IdealRobot robot{config, start};
    const auto began = std::chrono::steady_clock::now();
    for (std::size_t i = 0; i < steps; ++i) {
      const Instant now{config.timing.period * static_cast<std::int64_t>(i)};
      const record::Outcome outcome = take(guard, {{{&commands[i * width], width}, now}, robot.state(now), now});
      if (outcome.result.verdict == guard::Verdict::stop) std::abort();
      robot.follow(outcome.result);
    }
    return seconds_of(std::chrono::steady_clock::now() - began) * 1e9 / steps;
  };
  for (int pair = 0; pair < pairs; ++pair) {
    const double plain = time([](guard::Guard& guard, const record::Step& step) { return take_step(guard, step); });
    const double recorded =
        time([&](guard::Guard& guard, const record::Step& step) { return recorder.step(guard, step); });
    fmt::print("{} {}\n", plain, recorded);
  }
}
