// The guard inside a driver's control callback: guard_callback examples/guard/arm.yaml
//
// The driver owns the loop. Once a period it calls back with what it measured and the time since its last call, and
// takes the next command, as libfranka's Robot::control and a ros2_control controller's update do. The policy has a
// thread of its own, and the callback never waits for it. This one asks for too much, and then hangs.

#include <linegate/guard.h>

#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace {

using std::chrono::nanoseconds;
using namespace std::chrono_literals;
using Joints = std::array<double, 6>;

struct JointPositions {
  Joints q;
  bool motion_finished;
};

/// Stands in for the maker's driver. Like a real one, it aborts on a command that its first joint cannot follow.
class Driver {
 public:
  [[nodiscard]] const Joints& position() const { return q_; }

  template <class Callback>
  bool control(Callback callback) {
    double speed = 0;
    // The first call has no time before it.
    for (nanoseconds period = 0ms;; period = 1ms) {
      const JointPositions next = callback(q_, period);
      const double change = (next.q[0] - q_[0]) / 1e-3 - speed;
      speed += change;
      if (!(std::abs(next.q[0]) <= 2.9 && std::abs(speed) <= 2.0 && std::abs(change) <= 10e-3)) return false;
      q_ = next.q;
      if (next.motion_finished) return speed == 0;
      std::this_thread::sleep_for(1ms);
    }
  }

 private:
  Joints q_{};
};

/// The policy's newest target.
class Mailbox {
 public:
  void put(const Joints& target) {
    const std::lock_guard lock{mutex_};
    target_ = target;
  }

  /// Never waits: a target that is being written is taken in the next cycle.
  std::optional<Joints> take() {
    const std::unique_lock lock{mutex_, std::try_to_lock};
    return lock ? std::exchange(target_, std::nullopt) : std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::optional<Joints> target_;
};

}  // namespace

int main(int argc, char** argv) {
  // Loading and creating allocate, so they come before the loop: in ros2_control, in on_configure and on_activate.
  Driver driver;
  lg_guard_error error;
  const std::unique_ptr<lg_guard_config, decltype(&lg_guard_config_free)> config{
      lg_guard_config_load(argc > 1 ? argv[1] : "examples/guard/arm.yaml", &error), lg_guard_config_free};
  const std::unique_ptr<lg_guard, decltype(&lg_guard_destroy)> guard{
      config ? lg_guard_create(config.get(), driver.position().data(), Joints{}.size(), &error) : nullptr,
      lg_guard_destroy};
  if (!guard) {
    std::fprintf(stderr, "%s\n", error.message);
    return 2;
  }

  Mailbox mailbox;
  std::thread policy{[&] {
    for (int i = 0; i < 20; ++i) {
      mailbox.put({10.0, 0.5});
      std::this_thread::sleep_for(33ms);
    }
  }};

  // The guard's clock is the sum of the driver's periods, so that it does not see the callback's own jitter.
  nanoseconds now{};
  lg_guard_result result{};
  Joints sent = driver.position();
  int still_cycles = 0;
  const bool accepted = driver.control([&](const Joints& measured, nanoseconds period) {
    now += period;
    const std::optional<Joints> target = mailbox.take();
    const lg_guard_command command{target ? target->data() : nullptr, target ? target->size() : 0, now.count()};
    const lg_guard_state state{measured.data(), nullptr, measured.size(), now.count()};
    const Joints before = sent;
    result = lg_guard_step(guard.get(), &command, &state, now.count(), sent.data());
    // A stop takes many cycles to carry out, so the motion ends only once the commands stand still.
    still_cycles = sent == before ? still_cycles + 1 : 0;
    return JointPositions{sent, result.verdict == LG_GUARD_STOP && still_cycles >= 3};
  });
  policy.join();

  std::printf("the driver %s; %s (%s) at %.3f rad\n", accepted ? "accepted every command" : "aborted",
              lg_guard_verdict_name(result.verdict), lg_guard_cause_name(result.cause), sent[0]);
  return accepted ? 0 : 1;
}
