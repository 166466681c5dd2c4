#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "guard/bus/buses.hpp"
#include "guard/loop/status.hpp"
#include "guard/ring/port.hpp"

namespace linegate::control {

/// The two real-time threads. The control thread turns the supervisor once a period. The sentinel measures memory,
/// and if the control thread stalls, it brakes with a guard of its own until that thread comes back.
/// Neither waits for any other thread, and any thread may call the members below.
class Engine {
 public:
  /// Both must outlive it.
  [[nodiscard]] static Expected<std::unique_ptr<Engine>> start(const Config& config, record::Recorder& recorder);
  /// Ends the threads and scrubs their memory.
  ~Engine();

  /// Brakes to rest and ends the threads.
  void shut_down();

  void request_stop() noexcept { stop_wanted_ = true; }
  /// The answer is in the first pulse whose `resets_answered` reaches the number that this returns.
  std::uint64_t request_reset() noexcept { return ++resets_wanted_; }
  void set_damping(double damping) noexcept { damping_ = damping; }
  void read(Status& status);

  [[nodiscard]] ring::Port& policy() noexcept { return *policy_; }
  [[nodiscard]] ring::Port& driver() noexcept { return *driver_; }

 private:
  /// One thread's copy of the driver's newest state.
  struct Measured {
    std::vector<double> numbers, arriving;
    std::uint32_t seen = 0;
    guard::State state;
  };

  Engine(const Config& config, record::Recorder& recorder);
  void run_control();
  void control_cycle(Instant due, Instant now) noexcept;
  [[nodiscard]] bus::Alarm own_alarm(Instant now) noexcept;
  void take_back() noexcept;
  void show(const std::optional<Supervisor::Outputs>& outputs, Instant due, Instant now) noexcept;

  void run_sentinel();
  void stand_in(std::uint64_t count) noexcept;
  void measure_memory() noexcept;

  void read_driver(Measured& measured) const noexcept;
  void send(const guard::Result& result, std::span<const double> state, Instant now) noexcept;

  const Config& config_;
  record::Recorder& recorder_;
  std::unique_ptr<bus::Buses> buses_;
  std::unique_ptr<ring::Port> policy_, driver_;
  Descriptor statm_;

  // The control thread's.
  Supervisor supervisor_;
  Pulse pulse_;
  Measured measured_;
  std::vector<double> command_;
  std::uint32_t command_seen_ = 0;
  std::optional<Instant> last_cycle_;
  bool was_stood_in_for_ = false;

  // The sentinel's.
  guard::Guard spare_;
  Measured spare_measured_;

  // The baton counts the cycles sent. Whoever changes it owns the next one, and `handover_[count % 2]` is where the
  // last one left the guard and its state. While `taken` is set, the control thread sends nothing.
  static constexpr std::uint64_t taken = std::uint64_t{1} << 63;
  struct Handover {
    std::vector<std::byte> memory;
    std::vector<double> state;
  };
  std::array<Handover, 2> handover_;
  std::atomic<std::uint64_t> baton_ = 0;
  std::atomic<Instant> last_sent_{};
  std::atomic<bool> wanted_back_ = false;

  std::atomic<std::uint64_t> memory_bytes_ = 0, resets_wanted_ = 0;
  std::atomic<std::uint32_t> can_counter_ = 0;
  std::atomic<double> damping_ = 1;
  std::atomic<bool> stop_wanted_ = false, send_failed_ = false, shutting_down_ = false, ended_ = false;
  bool real_time_ = false, memory_locked_ = false;
  std::mutex shown_lock_;  // The control thread only ever tries it.
  Pulse shown_;
  std::thread control_, sentinel_;
};

}  // namespace linegate::control
