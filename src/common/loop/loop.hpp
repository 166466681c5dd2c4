#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "common/base/time.hpp"

struct uv_loop_s;
struct uv_async_s;
struct uv_prepare_s;
struct uv_timer_s;

namespace linegate::loop {

/// Closes a libuv handle, and frees it once its loop lets go.
struct CloseHandle {
  void operator()(void* handle) const noexcept;
};
template <class Raw>
using Handle = std::unique_ptr<Raw, CloseHandle>;

/// One thread's event loop. Only `post` may be called from another thread.
class Loop {
 public:
  Loop();
  Loop(const Loop&) = delete;
  ~Loop();

  /// Runs until `stop`.
  void run();
  void stop() noexcept;

  /// Runs `work` on the loop's thread, soon.
  void post(std::function<void()> work);

  /// When this turn of the loop began, to the millisecond.
  [[nodiscard]] Instant now() const noexcept;

  /// Parsers and ciphers leave pieces of their input on the stack. This scrubs it before the loop next waits.
  void scrub_stack_soon() noexcept { stack_dirty_ = true; }

  [[nodiscard]] uv_loop_s* raw() const noexcept { return raw_.get(); }

 private:
  void run_posted();

  std::unique_ptr<uv_loop_s> raw_;
  Handle<uv_async_s> doorbell_;
  Handle<uv_prepare_s> before_wait_;
  std::mutex posted_lock_;
  std::vector<std::function<void()>> posted_;
  bool stack_dirty_ = false;
};

/// Calls back once on its loop, at or after the time that was last set.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> on_time);
  Timer(const Timer&) = delete;

  /// Moving the time later touches no heap, so a deadline can be set for every wait.
  void set(Instant time) noexcept {
    wanted_ = time;
    if (time < armed_) arm();
  }
  void clear() noexcept { wanted_ = Instant::max(); }

 private:
  void arm() noexcept;

  Loop& loop_;
  std::function<void()> on_time_;
  Handle<uv_timer_s> raw_;
  Instant wanted_ = Instant::max();
  Instant armed_ = Instant::max();
};

}  // namespace linegate::loop
