#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

namespace linegate::loop {

namespace detail {

void* take_frame(std::size_t bytes);
void give_frame(void* frame, std::size_t bytes) noexcept;

template <class T>
struct Result {
  std::optional<T> value;
  void return_value(T result) { value.emplace(std::move(result)); }
};

template <>
struct Result<void> {
  void return_void() noexcept {}
};

}  // namespace detail

/// A coroutine that starts at once, so one that never waits costs no more than a call. It runs on one loop,
/// and its owner keeps it until it is done. An exception passes to whoever awaits it.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::Result<T> {
    std::coroutine_handle<> awaiting = std::noop_coroutine();
    std::exception_ptr thrown;

    static void* operator new(std::size_t bytes) { return detail::take_frame(bytes); }
    static void operator delete(void* frame, std::size_t bytes) noexcept { detail::give_frame(frame, bytes); }

    Task get_return_object() noexcept { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    void unhandled_exception() noexcept { thrown = std::current_exception(); }
    auto final_suspend() noexcept {
      struct Resume : std::suspend_always {
        std::coroutine_handle<> next;
        std::coroutine_handle<> await_suspend(std::coroutine_handle<>) const noexcept { return next; }
      };
      return Resume{{}, awaiting};
    }
  };

  Task(Task&& other) noexcept : self_(std::exchange(other.self_, {})) {}
  ~Task() {
    if (self_) self_.destroy();
  }

  [[nodiscard]] bool await_ready() const noexcept { return self_.done(); }
  void await_suspend(std::coroutine_handle<> awaiting) noexcept { self_.promise().awaiting = awaiting; }
  T await_resume() {
    if (self_.promise().thrown) std::rethrow_exception(self_.promise().thrown);
    if constexpr (!std::is_void_v<T>) return std::move(*self_.promise().value);
  }

 private:
  explicit Task(std::coroutine_handle<promise_type> self) noexcept : self_(self) {}
  std::coroutine_handle<promise_type> self_;
};

/// A coroutine that owns itself and ends by itself. It must let no exception out.
struct Detached {
  struct promise_type {
    Detached get_return_object() noexcept { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() noexcept { std::terminate(); }
  };
};

}  // namespace linegate::loop
