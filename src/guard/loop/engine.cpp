#include "guard/loop/engine.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>

#include "common/base/scrub.hpp"

namespace linegate::control {
namespace {

// In torque mode a noisy state may never count as rest.
constexpr Duration shutdown_time_max = 30s;
// So that the last command reaches whoever reads a little late.
constexpr Duration shutdown_rest = 100ms;

Instant clock_now() noexcept { return std::chrono::steady_clock::now(); }

/// Keeps to its beat unless that would bring two cycles close together, so it always sleeps.
Instant sleep_after(Instant due, Duration period) noexcept {
  const Instant now = clock_now();
  due = due + period / 2 < now ? now + period : due + period;
  const timespec until{due.time_since_epoch() / 1s, (due.time_since_epoch() % 1s).count()};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr);
  return due;
}

bool make_real_time(std::thread& thread, const char* name, int priority) {
  pthread_setname_np(thread.native_handle(), name);
  const sched_param parameters{priority};
  return priority > 0 && pthread_setschedparam(thread.native_handle(), SCHED_FIFO, &parameters) == 0;
}

template <class Number>
void scrub_all(std::vector<Number>& numbers) noexcept {
  if (!numbers.empty()) scrub(numbers.data(), numbers.size() * sizeof(Number));
}

}  // namespace

Engine::Engine(const Config& config, record::Recorder& recorder)
    : config_(config),
      recorder_(recorder),
      statm_(open("/proc/self/statm", O_RDONLY | O_CLOEXEC)),
      supervisor_(config, recorder),
      pulse_(config),
      command_(config.guard().inputs.size() * chunk_rows_max),
      spare_(config.setup.config, pulse_.sent),
      shown_(config) {
  const std::size_t outputs = config.guard().outputs.size();
  measured_.numbers = measured_.arriving = std::vector<double>(outputs * (config.needs_velocity ? 2 : 1));
  spare_measured_ = measured_;
  handover_.fill({std::vector<std::byte>(spare_.memory_bytes()), std::vector<double>(outputs)});
}

Expected<std::unique_ptr<Engine>> Engine::start(const Config& config, record::Recorder& recorder) {
  std::unique_ptr<Engine> engine{new Engine{config, recorder}};
  if (!engine->statm_) return system_failure("/proc/self/statm", "cannot be read");
  const guard::Config& guard = config.guard();
  const auto open_port = [&](const char* door, const std::vector<std::string>& names, std::uint32_t rows) {
    const auto outputs = static_cast<std::uint32_t>(guard.outputs.size());
    return ring::Port::open(config.folder / door,
                            {config.period().count(), static_cast<std::uint32_t>(names.size()), rows, outputs, outputs},
                            names, guard.outputs);
  };
  std::vector<std::string> state_names = guard.outputs;
  for (const std::string& name : guard.outputs) {
    if (config.needs_velocity) state_names.push_back(name + ".velocity");
  }
  auto policy = open_port("policy", guard.inputs, chunk_rows_max);
  if (!policy) return unexpected(policy.error());
  auto driver = open_port("driver", state_names, 1);
  if (!driver) return unexpected(driver.error());
  auto buses = bus::Buses::open(config.buses);
  if (!buses) return unexpected(buses.error());
  engine->policy_ = std::move(*policy);
  engine->driver_ = std::move(*driver);
  engine->buses_ = std::move(*buses);

  // Both threads begin by taking this, so that locking their stacks delays no cycle.
  const std::lock_guard gate{engine->shown_lock_};
  engine->control_ = std::thread{&Engine::run_control, engine.get()};
  engine->sentinel_ = std::thread{&Engine::run_sentinel, engine.get()};
  engine->memory_locked_ = mlockall(MCL_CURRENT) == 0;
  make_real_time(engine->sentinel_, "sentinel", config.priority > 0 ? config.priority + 1 : 0);
  engine->real_time_ = make_real_time(engine->control_, "control", config.priority);
  if (config.core >= 0) {
    cpu_set_t cores{};
    CPU_SET(config.core, &cores);
    if (pthread_setaffinity_np(engine->control_.native_handle(), sizeof cores, &cores) != 0) {
      engine->ended_ = true;
      return failure("run.core is {}, which this process may not use", config.core);
    }
  }
  return engine;
}

void Engine::shut_down() {
  shutting_down_ = true;
  if (control_.joinable()) control_.join();
  ended_ = true;
  if (sentinel_.joinable()) sentinel_.join();
}

Engine::~Engine() {
  shut_down();
  supervisor_.erase();
  scrub_guard(spare_);
  for (std::vector<double>* numbers :
       {&command_, &measured_.numbers, &measured_.arriving, &spare_measured_.numbers, &spare_measured_.arriving,
        &handover_[0].state, &handover_[1].state, &pulse_.sent, &shown_.sent}) {
    scrub_all(*numbers);
  }
  for (Handover& handover : handover_) scrub_all(handover.memory);
}

void Engine::read(Status& status) {
  const std::lock_guard lock{shown_lock_};
  status.pulse = shown_;
  status.real_time = real_time_;
  status.memory_locked = memory_locked_;
  status.memory_bytes = memory_bytes_;
  status.standing_in = (baton_ & taken) != 0;
}

void Engine::run_control() {
  std::unique_lock{shown_lock_}.unlock();
  prctl(PR_SET_TIMERSLACK, 1);
  Instant give_up{};
  Instant moved{};
  for (Instant due = clock_now(); !ended_; due = sleep_after(due, config_.period())) {
    if ((baton_ & taken) != 0) take_back();
    const Instant now = clock_now();
    if (!shutting_down_) give_up = now + shutdown_time_max;
    if (!pulse_.stop || !pulse_.at_rest) moved = now;
    if (shutting_down_ && (!pulse_.started || now - moved > shutdown_rest || now > give_up)) break;
    control_cycle(due, now);
  }
  ended_ = true;
  recorder_.finish();
}

bus::Alarm Engine::own_alarm(Instant now) noexcept {
  // When the whole process was held up, this thread may be the first to wake.
  const Duration gap = now - last_cycle_.value_or(now);
  if (std::exchange(was_stood_in_for_, false) || gap > config_.buses.stall) {
    return {bus::Fault::stalled_control, 0, seconds_of(gap)};
  }
  if (send_failed_.exchange(false)) return {bus::Fault::send_failed};
  if (pulse_.started && stop_wanted_.exchange(false)) return {bus::Fault::requested};
  // A stop that is asked for before the first cycle takes effect in it.
  if (!pulse_.started && stop_wanted_) return {bus::Fault::requested};
  return shutting_down_ ? bus::Alarm{bus::Fault::shutdown} : bus::Alarm{};
}

void Engine::control_cycle(Instant due, Instant now) noexcept {
  const std::uint64_t resets_wanted = resets_wanted_;
  Supervisor::Inputs inputs{.now = {now, buses_->poll(now, supervisor_.watchdog())},
                            .memory_bytes = memory_bytes_,
                            .alarm = own_alarm(now),
                            .damping = damping_,
                            .reset = resets_wanted != pulse_.resets_answered};
  if (ring::Rows rows{}; policy_->receive(command_seen_, rows, command_)) {
    inputs.command = {{command_.data(), rows.count * config_.guard().inputs.size()}, Instant{Duration{rows.time_ns}}};
  }
  read_driver(measured_);
  inputs.state = measured_.state;

  std::uint64_t count = baton_ & ~taken;
  const std::optional<Supervisor::Outputs> outputs = supervisor_.cycle(inputs);
  if (outputs) {
    Handover& handover = handover_[(count + 1) % 2];
    supervisor_.guard().save(handover.memory);
    std::ranges::copy(outputs->state.position, handover.state.begin());
    last_cycle_ = now;
    last_sent_ = now;
    if (baton_.compare_exchange_strong(count, count + 1)) send(outputs->result, outputs->state.position, now);
  }
  if (inputs.reset) pulse_.reset = outputs ? outputs->reset : Reset::not_stopped;
  pulse_.resets_answered = resets_wanted;
  pulse_.damping = inputs.damping;
  show(outputs, due, now);
}

void Engine::take_back() noexcept {
  wanted_back_ = true;
  while ((baton_ & taken) != 0) std::this_thread::sleep_for(100us);
  supervisor_.take_over(handover_[baton_ % 2].memory);
  was_stood_in_for_ = true;
  // The sentinel has just sent this period's command.
  sleep_after(last_sent_, config_.period());
}

void Engine::show(const std::optional<Supervisor::Outputs>& outputs, Instant due, Instant now) noexcept {
  if (outputs) {
    const guard::Result& result = outputs->result;
    const Duration work = clock_now() - now;
    pulse_.started = true;
    pulse_.at_rest = record::has_settled(supervisor_.guard(), outputs->state);
    pulse_.verdict = result.verdict;
    pulse_.cause = result.cause;
    pulse_.stop = supervisor_.stop();
    ++pulse_.verdicts[static_cast<std::size_t>(result.verdict)];
    pulse_.limited_for[static_cast<std::size_t>(result.cause)] += result.verdict == guard::Verdict::limited;
    if (outputs->incident && pulse_.stop->alarm.fault != bus::Fault::shutdown) {
      pulse_.last_incident = *pulse_.stop;
      ++pulse_.incidents;
    }
    pulse_.late_cycles += now - due > config_.period() / 2;
    pulse_.lateness_max = std::max(pulse_.lateness_max, now - due);
    pulse_.work_total += work;
    pulse_.work_max = std::max(pulse_.work_max, work);
    pulse_.lost_frames = recorder_.lost();
    std::ranges::copy(result.values, pulse_.sent.begin());
  }
  pulse_.standing = supervisor_.standing();
  std::ranges::transform(supervisor_.watchdog().streams(), pulse_.messages.begin(), [&](const auto& stream) {
    return Pulse::Message{stream.heard,           stream.good,           stream.bad,
                          now - stream.last_good, stream.clock.offset(), stream.clock.drift_ppm()};
  });
  if (const std::unique_lock lock{shown_lock_, std::try_to_lock}; lock) shown_ = pulse_;
}

void Engine::run_sentinel() {
  std::unique_lock{shown_lock_}.unlock();
  prctl(PR_SET_TIMERSLACK, 1);
  for (Instant due = clock_now(); !ended_; due = sleep_after(due, bus::Config::memory_poll)) {
    std::uint64_t count = baton_;
    const bool stalled = count > 0 && clock_now() - last_sent_.load() > config_.buses.stall;
    if (stalled && baton_.compare_exchange_strong(count, count | taken)) stand_in(count);
    measure_memory();
  }
}

void Engine::stand_in(std::uint64_t count) noexcept {
  Handover& handover = handover_[count % 2];
  spare_.restore(handover.memory);
  spare_.stop();
  for (Instant due = clock_now();; due = sleep_after(due, config_.period())) {
    const Instant now = clock_now();
    // The buses belong to the stalled thread. Without a driver there is no state, and the stop makes do.
    read_driver(spare_measured_);
    const guard::State& state = spare_measured_.state;
    send(spare_.step({}, state, now), state.position.empty() ? handover.state : state.position, now);
    last_sent_ = now;
    if (wanted_back_.exchange(false) || ended_) break;
  }
  spare_.save(handover.memory);
  baton_ = count;
}

void Engine::measure_memory() noexcept {
  std::array<char, 128> text{};
  if (pread(statm_.get(), text.data(), text.size() - 1, 0) <= 0) return;
  const char* resident = std::strchr(text.data(), ' ');
  if (resident) memory_bytes_ = std::strtoull(resident, nullptr, 10) * static_cast<std::uint64_t>(getpagesize());
}

void Engine::read_driver(Measured& measured) const noexcept {
  ring::Rows rows{};
  if (!config_.positions.empty() || !driver_->receive(measured.seen, rows, measured.arriving)) return;
  measured.numbers.swap(measured.arriving);
  const std::span<const double> numbers = measured.numbers;
  const std::size_t outputs = config_.guard().outputs.size();
  measured.state = {numbers.first(outputs), numbers.subspan(outputs), Instant{Duration{rows.time_ns}}};
}

void Engine::send(const guard::Result& result, std::span<const double> state, Instant now) noexcept {
  if (const std::optional<CanOutput>& output = config_.output) {
    std::array<std::uint8_t, 64> frame{};
    const std::span payload{frame.data(), output->bytes};
    for (std::size_t i = 0; i < result.values.size(); ++i) output->values[i].put(payload, result.values[i]);
    if (output->verdict) output->verdict->put(payload, static_cast<double>(result.verdict));
    if (output->brakes) output->brakes->put(payload, result.brakes);
    if (output->e2e) output->e2e->protect(payload, can_counter_++);
    if (!buses_->send(output->source, output->id, payload)) send_failed_ = true;
  }
  const lg_ring_cycle cycle{now.time_since_epoch().count(), static_cast<int>(result.verdict),
                            static_cast<int>(result.cause), result.brakes};
  driver_->send(cycle, state, result.values);
  policy_->send(cycle, state, result.values);
}

}  // namespace linegate::control
