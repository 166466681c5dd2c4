#include "node/pool/pool.hpp"

#include <algorithm>

#include "common/base/invariant.hpp"

namespace linegate::node {

void Block::write(std::uint64_t at, std::string_view bytes) const {
  INVARIANT(at <= size_ && bytes.size() <= size_ - at);
  memory_->write(address_ + at, bytes);
}

std::string_view Block::read(std::uint64_t at, std::uint64_t bytes, Buffer& storage) const {
  INVARIANT(at <= size_ && bytes <= size_ - at);
  if (memory_->is_host()) return {address_ + at, bytes};
  const auto room = storage.room(bytes).first(bytes);
  storage.commit(bytes);
  memory_->read(address_ + at, room);
  return {room.data(), bytes};
}

Reservation::Reservation(Pool& pool, std::uint64_t tenant, loop::Quota::Share share)
    : pool_(&pool), tenant_(tenant), share_(std::move(share)) {}

Reservation::Reservation(Reservation&& other) noexcept
    : pool_(std::exchange(other.pool_, nullptr)),
      tenant_(other.tenant_),
      share_(std::move(other.share_)),
      blocks_(std::move(other.blocks_)) {}

Reservation& Reservation::operator=(Reservation other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(tenant_, other.tenant_);
  std::swap(share_, other.share_);
  std::swap(blocks_, other.blocks_);
  return *this;
}

Reservation::~Reservation() {
  if (pool_) purge();
}

std::optional<Block> Reservation::take(std::uint64_t bytes) {
  Memory& memory = *pool_->memory_;
  std::uint64_t left = share_.amount();
  for (const Block& block : blocks_) left -= memory.footprint(block.size());
  if (bytes > left || memory.footprint(bytes) > left) return {};
  blocks_.reserve(blocks_.size() + 1);
  char* address = memory.allocate(bytes, pool_->ceiling_);
  if (!address) return {};
  blocks_.emplace_back(memory, address, bytes);
  pool_->check();
  const std::lock_guard guard{pool_->mutex_};
  ++pool_->accounts_[tenant_].live_blocks;
  return blocks_.back();
}

void Reservation::purge() noexcept {
  for (const Block& block : std::exchange(blocks_, {})) {
    pool_->memory_->scrub_and_free(block.address(), block.size());
    const std::lock_guard guard{pool_->mutex_};
    Pool::Account& account = pool_->accounts_[tenant_];
    --account.live_blocks;
    account.scrubbed_bytes += block.size();
  }
}

Pool::Pool(std::unique_ptr<Memory> memory, std::uint64_t ceiling)
    : memory_(std::move(memory)), ceiling_(std::min(ceiling, memory_->capacity())) {
  quota_.set_limit(ceiling_);
}

loop::Task<Expected<Reservation, Pool::Refusal>> Pool::reserve(loop::Waiter& waiter, std::uint64_t tenant, Need need,
                                                               Instant deadline) {
  const std::uint64_t payload = memory_->footprint(std::min(need.payload_bytes, ceiling_));
  if (need.payload_bytes > ceiling_ || payload > ceiling_) co_return unexpected(Refusal::too_large);
  const std::uint64_t bytes = payload + std::min(need.working_bytes, ceiling_ - payload);
  auto share = co_await quota_.take(waiter, tenant, bytes, deadline);
  if (!share) co_return unexpected(Refusal::no_room);
  co_return Reservation{*this, tenant, std::move(share)};
}

void Pool::check() {
  const std::lock_guard guard{check_mutex_};
  bool over = memory_->used() > ceiling_;
  if (over) {
    memory_->trim();
    over = memory_->used() > ceiling_;
  }
  quota_.set_shut(over);
}

Pool::Status Pool::status() const {
  const auto quota = quota_.status();
  Status status{quota.taken, memory_->used(), quota.waiting, quota.shut};
  const std::lock_guard guard{mutex_};
  for (const auto& [tenant, account] : accounts_) {
    status.live_blocks += account.live_blocks;
    status.scrubbed_bytes += account.scrubbed_bytes;
  }
  return status;
}

Pool::Visit Pool::visit(std::uint64_t tenant) {
  const std::lock_guard guard{mutex_};
  auto& visits = accounts_[tenant].visits;
  return {this, Leave{tenant, visits.insert(visits.end(), std::chrono::steady_clock::now())}};
}

void Pool::Leave::operator()(Pool* pool) const noexcept {
  const std::lock_guard guard{pool->mutex_};
  pool->accounts_[tenant].visits.erase(entry);
}

Pool::Holdings Pool::holdings(std::uint64_t tenant) const {
  const std::lock_guard guard{mutex_};
  const auto found = accounts_.find(tenant);
  if (found == accounts_.end()) return {};
  const auto& [visits, live_blocks, scrubbed_bytes] = found->second;
  return {visits.size(), visits.empty() ? std::nullopt : std::optional{visits.front()}, live_blocks, scrubbed_bytes};
}

}  // namespace linegate::node
