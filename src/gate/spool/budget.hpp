#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "common/loop/waiter.hpp"

namespace linegate::spool {

using TenantId = std::uint32_t;

class Budget;

/// Bytes of a budget, given back when this goes.
class Claim {
 public:
  Claim() = default;
  Claim(Claim&& other) noexcept : terms_(std::exchange(other.terms_, {})) {}
  Claim& operator=(Claim other) noexcept {
    std::swap(terms_, other.terms_);
    return *this;
  }
  ~Claim();

  explicit operator bool() const noexcept { return terms_.budget != nullptr; }
  [[nodiscard]] bool is_of(const Budget& budget) const noexcept { return terms_.budget == &budget; }
  /// Whether its owner may hold it while it waits for something slow.
  [[nodiscard]] bool may_stay() const noexcept { return terms_.stays; }

 private:
  friend class Budget;
  struct Terms {
    Budget* budget = nullptr;
    std::uint64_t bytes = 0;
    TenantId tenant = 0;
    bool stays = false;
  };
  explicit Claim(Terms terms) noexcept : terms_(terms) {}

  Terms terms_;
};

/// The memory for bodies at one stage. Up to `limit` bytes may stay for as long as they like. Half as many again may
/// pass through, between a socket and the spool, and so those that stay can never shut the others out.
/// Any thread may call.
class Budget {
 public:
  /// Empty if it does not fit. Takes no lock.
  [[nodiscard]] Claim stay(std::uint64_t bytes, std::uint64_t limit) noexcept;
  /// Empty if it would have to wait. One body may always pass, however large.
  [[nodiscard]] Claim try_pass(TenantId tenant, std::uint64_t bytes, std::uint64_t limit);
  /// The tenant with the least passing goes first. Empty if cancelled, or at the deadline.
  loop::Task<Claim> pass(loop::Waiter& waiter, TenantId tenant, std::uint64_t bytes, std::uint64_t limit,
                         Instant deadline);

 private:
  friend class Claim;
  struct Place {
    std::uint64_t bytes;
    std::function<void()> wake;
    bool granted = false;
  };
  struct Tenant {
    std::uint64_t passing = 0;
    std::uint64_t served_at = 0;
    std::list<Place*> line;
  };

  [[nodiscard]] bool fits(std::uint64_t bytes) const noexcept {
    return passing_ == 0 || passing_ + bytes <= limit_ / 2;
  }
  void take(Tenant& tenant, std::uint64_t bytes) noexcept;
  void give_back(const Claim::Terms& terms) noexcept;
  void serve_line();

  std::atomic<std::uint64_t> staying_ = 0;
  std::mutex mutex_;
  std::uint64_t limit_ = 0;  // As last given.
  std::uint64_t passing_ = 0;
  std::uint64_t served_ = 0;
  std::size_t waiting_ = 0;
  std::map<TenantId, Tenant> tenants_;  // Those that pass or wait.
};

inline Claim::~Claim() {
  if (terms_.budget) terms_.budget->give_back(terms_);
}

}  // namespace linegate::spool
