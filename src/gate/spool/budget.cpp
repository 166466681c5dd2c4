#include "gate/spool/budget.hpp"

namespace linegate::spool {

Claim Budget::stay(std::uint64_t bytes, std::uint64_t limit) noexcept {
  for (auto before = staying_.load(std::memory_order_relaxed); before + bytes <= limit;) {
    if (staying_.compare_exchange_weak(before, before + bytes, std::memory_order_relaxed)) {
      return Claim{{this, bytes}, {}};
    }
  }
  return {};
}

Claim Budget::claim_of(loop::Quota::Share passing) noexcept {
  return passing ? Claim{{this}, std::move(passing)} : Claim{};
}

Claim Budget::try_pass(TenantId tenant, std::uint64_t bytes, std::uint64_t limit) {
  passing_.set_limit(limit / 2);
  return claim_of(passing_.try_take(tenant, bytes));
}

loop::Task<Claim> Budget::pass(loop::Waiter& waiter, TenantId tenant, std::uint64_t bytes, std::uint64_t limit,
                               Instant deadline) {
  passing_.set_limit(limit / 2);
  co_return claim_of(co_await passing_.take(waiter, tenant, bytes, deadline));
}

}  // namespace linegate::spool
