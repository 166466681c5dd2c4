#pragma once

#include <csignal>
#include <vector>

#include "common/base/time.hpp"

namespace linegate::serving {

/// The signals that a server's main thread waits for. Make it before any other thread, so that none of those gets them.
class Signals {
 public:
  /// The program's own: its work has ended, and something that the main thread watches has changed.
  static constexpr int drained = SIGUSR2;
  static constexpr int changed = SIGUSR1;

  Signals();

  /// Once the program is stopping, SIGHUP and `changed` mean nothing.
  void stop_reloading() noexcept;

  /// The next signal, or 0 at the deadline.
  [[nodiscard]] int next(Instant deadline = Instant::max()) const;

  /// From any thread.
  static void raise(int signal) noexcept;

 private:
  sigset_t set_;
};

/// Sends the log to standard error.
void start_log();

/// Lets this process open many descriptors, and keeps its memory out of core dumps.
void prepare_to_serve();

/// The cores that this process may run on.
[[nodiscard]] std::vector<unsigned> usable_cores();

}  // namespace linegate::serving
