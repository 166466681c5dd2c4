#include "gate/spool/budget.hpp"

#include <algorithm>
#include <tuple>

namespace linegate::spool {

Claim Budget::stay(std::uint64_t bytes, std::uint64_t limit) noexcept {
  for (auto before = staying_.load(std::memory_order_relaxed); before + bytes <= limit;) {
    if (staying_.compare_exchange_weak(before, before + bytes, std::memory_order_relaxed)) {
      return Claim{{.budget = this, .bytes = bytes, .stays = true}};
    }
  }
  return {};
}

void Budget::take(Tenant& tenant, std::uint64_t bytes) noexcept {
  passing_ += bytes;
  tenant.passing += bytes;
  tenant.served_at = ++served_;
}

Claim Budget::try_pass(TenantId tenant, std::uint64_t bytes, std::uint64_t limit) {
  const std::lock_guard guard{mutex_};
  limit_ = limit;
  if (waiting_ > 0 || !fits(bytes)) return {};
  take(tenants_[tenant], bytes);
  return Claim{{this, bytes, tenant}};
}

loop::Task<Claim> Budget::pass(loop::Waiter& waiter, TenantId tenant, std::uint64_t bytes, std::uint64_t limit,
                               Instant deadline) {
  if (Claim claim = try_pass(tenant, bytes, limit)) co_return claim;
  Place place{bytes, waiter.waker()};
  std::unique_lock guard{mutex_};
  auto& line = tenants_[tenant].line;
  const auto in_line = line.insert(line.end(), &place);
  ++waiting_;
  serve_line();
  for (auto io = loop::Io::ok; !place.granted && io == loop::Io::ok; guard.lock()) {
    guard.unlock();
    io = co_await waiter.wait(deadline);
  }
  if (!place.granted) {
    line.erase(in_line);
    --waiting_;
    serve_line();
  }
  guard.unlock();
  co_return place.granted ? Claim{{this, bytes, tenant}} : Claim{};
}

void Budget::give_back(const Claim::Terms& terms) noexcept {
  if (terms.stays) {
    staying_.fetch_sub(terms.bytes, std::memory_order_relaxed);
    return;
  }
  const std::lock_guard guard{mutex_};
  passing_ -= terms.bytes;
  tenants_[terms.tenant].passing -= terms.bytes;
  serve_line();
}

void Budget::serve_line() {
  const auto rank = [](const auto& entry) {
    return std::tuple{entry.second.line.empty(), entry.second.passing, entry.second.served_at};
  };
  while (waiting_ > 0) {
    Tenant& tenant = std::ranges::min_element(tenants_, {}, rank)->second;
    Place& place = *tenant.line.front();
    if (!fits(place.bytes)) break;
    tenant.line.pop_front();
    --waiting_;
    take(tenant, place.bytes);
    place.granted = true;
    place.wake();
  }
  std::erase_if(tenants_, [](const auto& entry) { return entry.second.passing == 0 && entry.second.line.empty(); });
}

}  // namespace linegate::spool
