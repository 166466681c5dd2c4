#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "common/loop/waiter.hpp"

namespace linegate::loop {

/// An amount that owners take shares of, and wait for when it is used up. The owner that holds least goes first, and
/// nobody overtakes it. A share that is larger than the limit is granted alone. Any thread may call.
class Quota {
 public:
  /// Given back when this goes. It must not outlive its quota.
  class Share {
   public:
    Share() = default;
    Share(Share&& other) noexcept : terms_(std::exchange(other.terms_, {})) {}
    Share& operator=(Share other) noexcept {
      std::swap(terms_, other.terms_);
      return *this;
    }
    ~Share() {
      if (terms_.quota) terms_.quota->give_back(terms_.owner, terms_.amount);
    }

    explicit operator bool() const noexcept { return terms_.quota != nullptr; }
    [[nodiscard]] std::uint64_t amount() const noexcept { return terms_.amount; }

   private:
    friend class Quota;
    struct Terms {
      Quota* quota = nullptr;
      std::uint64_t owner = 0;
      std::uint64_t amount = 0;
    };
    explicit Share(Terms terms) noexcept : terms_(terms) {}

    Terms terms_;
  };

  void set_limit(std::uint64_t limit);
  /// While it is shut, nothing is granted.
  void set_shut(bool shut);

  /// Empty if it would have to wait.
  [[nodiscard]] Share try_take(std::uint64_t owner, std::uint64_t amount);
  /// Empty if cancelled, or at the deadline.
  Task<Share> take(Waiter& waiter, std::uint64_t owner, std::uint64_t amount, Instant deadline);

  struct Status {
    std::uint64_t limit = 0;
    std::uint64_t taken = 0;
    std::size_t waiting = 0;
    bool shut = false;
  };
  [[nodiscard]] Status status() const;

 private:
  struct Place {
    std::uint64_t amount;
    std::function<void()> wake;
    bool granted = false;
  };
  struct Owner {
    std::uint64_t taken = 0;
    std::uint64_t turn = 0;  // When it arrived or was last served.
    std::list<Place*> line;
  };

  [[nodiscard]] bool fits(std::uint64_t amount) const noexcept;
  void grant(Owner& owner, std::uint64_t amount) noexcept;
  void give_back(std::uint64_t owner, std::uint64_t amount) noexcept;
  void forget_if_idle(std::uint64_t owner) noexcept;
  void serve_line();

  mutable std::mutex mutex_;
  Status status_;
  std::uint64_t turns_ = 0;
  std::map<std::uint64_t, Owner> owners_;  // Those that hold or wait.
};

}  // namespace linegate::loop
