#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "common/base/expected.hpp"
#include "common/base/time.hpp"
#include "gate/ledger/tariff.hpp"

namespace linegate::ledger {

class Account;
struct Spender;
struct Waiter;

/// Rates run on `steady`; budgets and statements on `wall`. Coarse clocks will do.
struct Now {
  Instant steady;
  WallTime wall;
};

/// The most that a request can use.
struct Ask {
  std::uint64_t input_tokens_max = 0;         // Over all prompts. Credit is held for this many.
  std::uint64_t input_tokens_likely = 0;      // Counts against tokens a minute until the true figure is known.
  std::optional<std::uint64_t> output_limit;  // The client's own, for each choice.
  std::uint64_t output_max = 0;               // The backend's, for each choice; 0 where nothing is generated.
  std::uint64_t choices = 1;                  // n times the number of prompts.
  std::int64_t input_price = 0;
  std::int64_t output_price = 0;
  bool waste_is_priced = false;

  /// Call for each backend that may serve the request. The dearest prices count.
  void allow(const Tariff& tariff) noexcept {
    input_price = std::max({input_price, tariff.price.input, tariff.price.cached_input, tariff.price.cache_write});
    output_price = std::max(output_price, tariff.price.output);
    waste_is_priced |= tariff.energy.kwh_price > 0;
  }
};

struct Refusal {
  enum class Reason : std::uint8_t {
    insufficient_credit,  // 402
    over_budget,          // 402
    rate_limited,         // 429: requests or tokens a minute, concurrency, or too many waiting
    store_unavailable,    // 503: a charge could not be recorded, as on a full disk
  };
  Reason reason;
  std::string message;                 // For the client.
  std::chrono::seconds retry_after{};  // At least 1 for `rate_limited` and `store_unavailable`.
};

/// Credit set aside, a place under the limits, and room in the journal. Dropping it frees them and charges nothing.
/// Any thread may own it. It must not outlive its account.
class Hold {
 public:
  Hold() = default;
  Hold(Hold&& other) noexcept : spender_(std::exchange(other.spender_, nullptr)), terms_(other.terms_) {}
  Hold& operator=(Hold other) noexcept {
    std::swap(spender_, other.spender_);
    std::swap(terms_, other.terms_);
    return *this;
  }
  ~Hold();

  /// False once settled or moved from.
  explicit operator bool() const noexcept { return spender_ != nullptr; }
  [[nodiscard]] Money amount() const noexcept { return terms_.amount; }
  /// Set when the request had no output limit and the whole balance cannot cover one: add this limit, for each choice.
  [[nodiscard]] std::optional<std::uint64_t> added_limit() const noexcept {
    return terms_.added_limit > 0 ? std::optional<std::uint64_t>{terms_.added_limit} : std::nullopt;
  }

  /// Charges the outcome at the tariff of the backend that served it, and frees the rest. On return the charge is in
  /// the page cache. Makes no system call, allocates nothing and cannot fail.
  void settle(const Tariff& tariff, const Outcome& outcome, Now now) && noexcept;
  /// For work that was not done, and will be asked for again. Unlike dropping it, this counts as no request.
  void withdraw() && noexcept;

 private:
  friend class Account;
  struct Terms {
    Money amount = 0;
    double tokens = 0;  // Taken from the limits on tokens a minute.
    std::uint32_t added_limit = 0;
    bool has_room = false;  // In the journal.
  };
  Hold(Spender& spender, const Terms& terms) noexcept : spender_(&spender), terms_(terms) {}

  Spender* spender_ = nullptr;
  Terms terms_;
};

/// A place in line behind the tenant's other holds. Dropping it leaves the line, and returns a hold that was granted
/// and not taken.
class Wait {
 public:
  Wait(Wait&&) noexcept;
  Wait& operator=(Wait other) noexcept;
  ~Wait();

  /// Calls `wake` once, when the wait is decided: from inside this call or from any thread, but never after the
  /// destructor returns. It runs under the tenant's lock, so it should only post to a loop.
  void notify(std::function<void()> wake);

  /// Call once, after `wake`.
  [[nodiscard]] Expected<Hold, Refusal> take();

 private:
  friend class Account;
  explicit Wait(std::unique_ptr<Waiter> waiter) noexcept;

  std::unique_ptr<Waiter> waiter_;
};

using Admission = std::variant<Hold, Wait, Refusal>;

}  // namespace linegate::ledger
