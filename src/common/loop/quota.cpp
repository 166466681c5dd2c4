#include "common/loop/quota.hpp"

#include <algorithm>
#include <tuple>

namespace linegate::loop {

void Quota::set_limit(std::uint64_t limit) {
  const std::lock_guard guard{mutex_};
  if (std::exchange(status_.limit, limit) < limit) serve_line();
}

void Quota::set_shut(bool shut) {
  const std::lock_guard guard{mutex_};
  if (std::exchange(status_.shut, shut)) serve_line();
}

Quota::Status Quota::status() const {
  const std::lock_guard guard{mutex_};
  return status_;
}

bool Quota::fits(std::uint64_t amount) const noexcept {
  return !status_.shut && (status_.taken == 0 || amount <= status_.limit - std::min(status_.taken, status_.limit));
}

void Quota::grant(Owner& owner, std::uint64_t amount) noexcept {
  status_.taken += amount;
  owner.taken += amount;
  owner.turn = ++turns_;
}

Quota::Share Quota::try_take(std::uint64_t owner, std::uint64_t amount) {
  const std::lock_guard guard{mutex_};
  if (status_.waiting > 0 || !fits(amount)) return {};
  grant(owners_[owner], amount);
  return Share{{this, owner, amount}};
}

Task<Quota::Share> Quota::take(Waiter& waiter, std::uint64_t owner, std::uint64_t amount, Instant deadline) {
  if (Share share = try_take(owner, amount)) co_return share;
  Place place{amount, waiter.waker()};
  std::unique_lock guard{mutex_};
  auto& line = owners_.try_emplace(owner, Owner{.turn = ++turns_}).first->second.line;
  const auto in_line = line.insert(line.end(), &place);
  ++status_.waiting;
  serve_line();
  for (auto io = Io::ok; !place.granted && io == Io::ok; guard.lock()) {
    guard.unlock();
    io = co_await waiter.wait(deadline);
  }
  if (!place.granted) {
    line.erase(in_line);
    --status_.waiting;
    forget_if_idle(owner);
    serve_line();
  }
  guard.unlock();
  co_return place.granted ? Share{{this, owner, amount}} : Share{};
}

void Quota::give_back(std::uint64_t owner, std::uint64_t amount) noexcept {
  const std::lock_guard guard{mutex_};
  status_.taken -= amount;
  Owner& giver = owners_[owner];
  giver.taken -= amount;
  giver.turn = ++turns_;  // It has had its turn, so whoever has waited meanwhile goes first.
  forget_if_idle(owner);
  serve_line();
}

void Quota::forget_if_idle(std::uint64_t owner) noexcept {
  const auto found = owners_.find(owner);
  if (found->second.taken == 0 && found->second.line.empty()) owners_.erase(found);
}

void Quota::serve_line() {
  const auto rank = [](const auto& entry) {
    return std::tuple{entry.second.line.empty(), entry.second.taken, entry.second.turn};
  };
  while (status_.waiting > 0) {
    Owner& owner = std::ranges::min_element(owners_, {}, rank)->second;
    Place& place = *owner.line.front();
    if (!fits(place.amount)) break;
    owner.line.pop_front();
    --status_.waiting;
    grant(owner, place.amount);
    place.granted = true;
    place.wake();
  }
}

}  // namespace linegate::loop
