#include "common/loop/waiter.hpp"

#include <uv.h>

namespace linegate::loop {

Waiter::Waiter(Loop& loop) : loop_(loop), timer_(loop, [this] { wake(); }) {}

Waiter::~Waiter() {
  if (alive_) *alive_ = nullptr;
}

Task<Io> Waiter::sleep_until(Instant time) {
  Io io = Io::ok;
  while (io == Io::ok) io = co_await wait(time);
  co_return cancelled_;
}

std::function<void()> Waiter::waker() {
  if (!alive_) alive_ = std::make_shared<Waiter*>(this);
  return [&loop = loop_, alive = alive_] {
    loop.post([alive] {
      if (*alive) (*alive)->wake();
    });
  };
}

Task<> Waiter::beside(std::function<void()> work) {
  struct Job : std::suspend_always {
    uv_loop_t* loop;
    std::function<void()>& work;
    uv_work_t request;
    std::coroutine_handle<> sleeper;
    std::exception_ptr thrown;
    // libuv orders the two threads already, but where ThreadSanitizer cannot see it.
    std::mutex handover;

    void await_suspend(std::coroutine_handle<> caller) {
      const std::lock_guard guard{handover};
      sleeper = caller;
      request.data = this;
      uv_queue_work(loop, &request, run, done);
    }
    static void run(uv_work_t* request) {
      auto& job = *static_cast<Job*>(request->data);
      const std::lock_guard guard{job.handover};
      try {
        job.work();
      } catch (...) {
        job.thrown = std::current_exception();
      }
    }
    static void done(uv_work_t* request, int) {
      auto& job = *static_cast<Job*>(request->data);
      std::unique_lock{job.handover}.unlock();
      job.sleeper.resume();
    }
  };
  Job job{{}, loop_.raw(), work};
  co_await job;
  if (job.thrown) std::rethrow_exception(job.thrown);
}

}  // namespace linegate::loop
