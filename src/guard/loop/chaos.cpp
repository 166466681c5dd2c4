#include "guard/loop/chaos.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "example_vehicle.hpp"
#include "guard/loop/supervisor.hpp"
#include "guard/ring/port.hpp"

namespace linegate::control {
namespace {

enum class Injection : std::uint8_t { skew, steering, memory, bit_flips, nan, silence, frozen, disagreement, none };

constexpr std::size_t motion = 0;  // The example's two messages.
constexpr std::size_t odometry = 1;
constexpr Duration ptp_epoch = 1'800'000'000s;
constexpr int recovery_cycles_max = 5000;

struct Drive {
  double speed = 0, steering = 0;
};

/// Whether `next` may follow `last`, by finite differences.
bool is_safe(const guard::ChassisConfig& limits, double dt, Drive last, Drive next, bool stopping) {
  constexpr double slack = 1 + 1e-6;
  const double gain = (std::abs(next.speed) - std::abs(last.speed)) / dt;
  const bool within = next.speed <= limits.speed && next.speed >= -limits.reverse_speed &&
                      gain <= limits.acceleration * slack &&
                      std::abs(next.speed - last.speed) / dt <= limits.deceleration * slack &&
                      std::abs(next.steering) <= limits.steering_angle &&
                      std::abs(next.steering - last.steering) / dt <= limits.steering_rate * slack &&
                      std::pow(next.speed, 2) * std::abs(std::tan(next.steering)) / limits.wheelbase <=
                          limits.lateral_acceleration * slack;
  const bool brakes_fully = next.steering == last.steering && (next.speed == 0 || -gain * slack >= limits.deceleration);
  return within && (!stopping || brakes_fully);
}

class Trial {
 public:
  Trial(const Config& config, record::Recorder& recorder, ring::Port& port, std::uint64_t seed)
      : config_(config),
        limits_(std::get<guard::ChassisConfig>(config.guard().groups.front())),
        recorder_(recorder),
        port_(port),
        supervisor_(config, recorder),
        random_(seed) {
    report_.interval = config.buses.interval;
  }

  void drive(std::uint64_t cycles) {
    for (std::uint64_t i = 0; i < cycles; ++i) {
      ++report_.nominal;
      if (!cycle(false)) continue;
      ++report_.false_stops;
      recover();
    }
  }

  void inject(Injection injection) {
    ChaosReport::Kind& kind = report_.kinds[static_cast<std::size_t>(injection)];
    injection_ = injection;
    target_ = injection == Injection::steering       ? motion
              : injection == Injection::disagreement ? odometry
                                                     : random_() % 2;
    size_ = uniform(1, 10) * (random_() % 2 == 0 ? 1 : -1);
    // A fault on a bus begins with the first message that it touches; silence, when the deadline passes.
    began_.reset();
    if (injection == Injection::silence) began_ = last_sent_[target_] + config_.buses.messages[target_].deadline;
    if (injection == Injection::memory || injection == Injection::nan) began_ = now_ + share_of(config_.period());

    bool stopped = false;
    for (const Instant until = now_ + 4 * report_.interval; !stopped && now_ < until;) stopped = cycle(false);
    // The command leaves within the period in which it is computed.
    const Duration reaction = now_ + config_.period() - began_.value_or(now_);
    ++kind.injected;
    kind.missed += !stopped || !has_the_right_cause() || reaction > report_.interval;
    kind.worst = std::max(kind.worst, reaction);
    injection_ = Injection::none;
    if (stopped) recover();
  }

  ChaosReport finish() {
    const auto inspect = [&](std::span<const std::byte> memory) {
      report_.scrubbed_bytes += memory.size();
      report_.residue_bytes += memory.size() - std::ranges::count(memory, std::byte{0});
    };
    inspect(recorder_.tape().erase());
    inspect(port_.erase());
    supervisor_.erase();
    std::vector<std::byte> memory(supervisor_.guard().memory_bytes());
    supervisor_.guard().save(memory);
    inspect(memory);
    return report_;
  }

 private:
  double uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(random_() >> 11) * 0x1p-53;
  }
  Duration share_of(Duration whole) {
    return Duration{std::llround(uniform(0.01, 0.99) * static_cast<double>(whole.count()))};
  }

  [[nodiscard]] bool has_the_right_cause() const {
    using enum bus::Fault;
    const std::array expected{target_ == motion ? clock_skew : clock_step,
                              out_of_range,
                              memory,
                              corruption,
                              none,
                              missed_deadline,
                              frozen_counter,
                              disagreement};
    const Stop& stop = *supervisor_.stop();
    return stop.alarm.fault == expected[static_cast<std::size_t>(injection_)] &&
           (stop.alarm || stop.cause == guard::Cause::bad_command);
  }

  /// Brakes to a standstill, lets the car roll off at some speed, and resets the guard there.
  void recover() {
    int cycles = 0;
    while (last_.speed != 0 && ++cycles < recovery_cycles_max) cycle(false);
    const double speed = uniform(0, 12);
    const double steering_max = std::atan(limits_.lateral_acceleration * limits_.wheelbase / (speed * speed));
    rolling_ = Drive{speed, uniform(-0.9, 0.9) * std::min(limits_.steering_angle, steering_max)};
    for (int i = 0; i < 4; ++i) cycle(false);
    report_.failed_resets += cycle(true);
    rolling_.reset();
    std::size_t records = 0;
    for (; recorder_.tape().waiting(); ++records) recorder_.tape().release_oldest();
    report_.unrecorded += records != 1;
  }

  void send_message(std::size_t index, Instant sent) {
    const bus::MessageConfig& message = config_.buses.messages[index];
    const Injection fault = index == target_ ? injection_ : Injection::none;
    if (fault == Injection::silence) return;
    const Instant arrived = last_sent_[index] = sent + share_of(40us);
    if (fault != Injection::none && !began_) began_ = arrived;

    Drive seen = rolling_.value_or(last_);
    if (fault == Injection::steering) seen.steering = std::copysign(0.55 + std::abs(size_) / 100, size_);
    if (fault == Injection::disagreement) seen.speed += size_;
    // The odometer's own clock runs 100 ppm fast.
    Duration stamp = sent.time_since_epoch() + (index == motion ? ptp_epoch : sent.time_since_epoch() / 10'000 + 5s);
    if (fault == Injection::skew) stamp += Duration{std::llround(size_ * 1.2e6)};

    std::array<std::uint8_t, 64> bytes{};
    const std::span payload{bytes.data(), message.layout.bytes};
    const bus::Signal* time = &message.layout.signals[message.time_signal];
    time[0].put_raw(payload, stamp / message.tick);
    time[1].put(payload, seen.speed);
    if (index == motion) time[2].put(payload, seen.steering);
    message.e2e->protect(payload, counters_[index] += fault != Injection::frozen);
    if (fault == Injection::bit_flips) {
      // Up to three bits, each in a byte of its own.
      for (std::size_t flips = 1 + random_() % 3, at = random_(); flips > 0; --flips, at += 1 + random_() % 4) {
        payload[at % payload.size()] ^= 1 << random_() % 8;
      }
    }
    supervisor_.watchdog().receive(index, payload, {arrived, ptp_epoch + arrived.time_since_epoch()});
  }

  /// Returns whether the guard is stopping.
  bool cycle(bool reset) {
    const Duration period = config_.period();
    send_message(odometry, now_ + period / 10);
    send_message(motion, now_ + period / 2);
    now_ += period;
    ++report_.all_cycles;
    // The policy is often unreasonable, which must limit it and not stop it.
    if (random_() % 50 == 0) wish_ = {uniform(-10, 40), uniform(-1, 1)};
    std::array command{wish_.speed, wish_.steering};
    if (injection_ == Injection::nan) command[target_] = std::nan("");
    const bool spike = injection_ == Injection::memory && now_ - *began_ >= bus::Config::memory_poll;

    const Supervisor::Outputs outputs = *supervisor_.cycle({.now = {now_, ptp_epoch + now_.time_since_epoch()},
                                                            .command = {command, now_},
                                                            .memory_bytes = config_.buses.memory_bytes_max + spike,
                                                            .reset = reset});
    // Enough to leave something in the ring for the scrub.
    if (outputs.incident) port_.send({now_.time_since_epoch().count()}, outputs.state.position, outputs.result.values);
    const bool stopping = outputs.result.verdict == guard::Verdict::stop;
    if (outputs.reset == Reset::done) last_ = {outputs.state.position[0], outputs.state.position[1]};
    const Drive sent{outputs.result.values[0], outputs.result.values[1]};
    report_.unsafe_commands += !is_safe(limits_, seconds_of(period), std::exchange(last_, sent), sent, stopping);
    return stopping;
  }

  const Config& config_;
  const guard::ChassisConfig& limits_;
  record::Recorder& recorder_;
  ring::Port& port_;
  Supervisor supervisor_;
  std::mt19937_64 random_;
  ChaosReport report_;

  Instant now_{1s};
  Drive last_, wish_{10, 0.1};
  std::optional<Drive> rolling_;
  std::array<std::uint32_t, 2> counters_{};
  std::array<Instant, 2> last_sent_{};

  Injection injection_ = Injection::none;
  std::size_t target_ = 0;
  double size_ = 0;
  std::optional<Instant> began_;
};

}  // namespace

ChaosReport::Kind ChaosReport::total() const noexcept {
  Kind all;
  for (const Kind& kind : kinds)
    all = {all.injected + kind.injected, all.missed + kind.missed, std::max(all.worst, kind.worst)};
  return all;
}

bool ChaosReport::passed() const noexcept {
  return total().missed + unsafe_commands + false_stops + failed_resets + unrecorded + residue_bytes == 0;
}

Expected<Config> example_vehicle() {
  const std::filesystem::path file = "vehicle.yaml";
  return record::load_setup(file, [](const auto&) { return example_yaml; }).and_then([&](record::Setup&& setup) {
    return config_of(std::move(setup), file, [](const auto& dbc) { return bus::parse_dbc(example_dbc, dbc.string()); });
  });
}

Expected<ChaosReport> run_chaos(const ChaosPlan& plan) {
  const Expected<Config> config = example_vehicle();
  if (!config) return unexpected(config.error());
  Expected<record::Recorder> recorder = record::Recorder::create(config->setup, 1);
  if (!recorder) return unexpected(recorder.error());
  const auto port =
      ring::Port::open({}, {config->period().count(), 2, 1, 2, 2}, config->guard().inputs, config->guard().outputs);
  if (!port) return unexpected(port.error());

  // Half of the nominal cycles make one long drive, and the rest lie between the faults.
  Trial trial{*config, *recorder, **port, plan.seed};
  const std::uint64_t between = plan.faulty == 0 ? 0 : plan.nominal / 2 / plan.faulty;
  trial.drive(plan.nominal - between * plan.faulty);
  for (std::uint64_t i = 0; i < plan.faulty; ++i) {
    trial.inject(static_cast<Injection>(i % injection_names.size()));
    trial.drive(between);
  }
  return trial.finish();
}

}  // namespace linegate::control
