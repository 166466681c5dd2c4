#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "common/loop/quota.hpp"

namespace linegate::spool {

using TenantId = std::uint32_t;

class Budget;

/// Bytes of a budget, given back when this goes.
class Claim {
 public:
  Claim() = default;
  Claim(Claim&& other) noexcept : terms_(std::exchange(other.terms_, {})), passing_(std::move(other.passing_)) {}
  Claim& operator=(Claim other) noexcept {
    std::swap(terms_, other.terms_);
    std::swap(passing_, other.passing_);
    return *this;
  }
  ~Claim();

  explicit operator bool() const noexcept { return terms_.budget != nullptr; }
  [[nodiscard]] bool is_of(const Budget& budget) const noexcept { return terms_.budget == &budget; }
  /// Whether its owner may hold it while it waits for something slow.
  [[nodiscard]] bool may_stay() const noexcept { return terms_.budget && !passing_; }

 private:
  friend class Budget;
  struct Terms {
    Budget* budget = nullptr;
    std::uint64_t staying = 0;
  };
  Claim(Terms terms, loop::Quota::Share passing) noexcept : terms_(terms), passing_(std::move(passing)) {}

  Terms terms_;
  loop::Quota::Share passing_;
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

  [[nodiscard]] Claim claim_of(loop::Quota::Share passing) noexcept;

  std::atomic<std::uint64_t> staying_ = 0;
  loop::Quota passing_;
};

inline Claim::~Claim() {
  if (terms_.staying > 0) terms_.budget->staying_.fetch_sub(terms_.staying, std::memory_order_relaxed);
}

}  // namespace linegate::spool
