#include "gate/spool/body.hpp"

#include <tuple>

namespace linegate::spool {
namespace {

constexpr std::size_t piece_bytes = 256 << 10;
// Less than this is gathered before it is written, so that a trickle cannot make a piece of every byte.
constexpr std::size_t piece_bytes_min = 4000;

}  // namespace

void Body::adopt(Buffer bytes, std::size_t from, Claim claim) noexcept {
  bytes_ = std::move(bytes);
  from_ = from;
  if (is_counted()) claim_ = std::move(claim);
}

loop::Task<Expected<void, Body::Unread>> Body::receive(Owner owner, http::Exchange& exchange) {
  http::Reader& reader = exchange.request();
  Claim claim;
  while (!reader.done()) {
    // A chunked body does not say how large it will be, and its buffer grows by doubling.
    const std::uint64_t size = reader.length().value_or(2 * reader.input().size() + piece_bytes);
    if (!reader.length()) claim = {};
    if (!claim) claim = owner.spool.intake.stay(size, owner.settings.memory_bytes);
    if (!claim) co_return co_await receive_into_spool(owner, exchange);
    auto read = co_await exchange.await_body();
    if (read) read = co_await exchange.read_ready(reader.room_wanted());
    if (!read) co_return unexpected(Unread{.bad = std::move(read.error())});
  }
  auto taken = reader.take_body();
  adopt(std::move(taken.first), taken.second, std::move(claim));
  co_return {};
}

loop::Task<Expected<void, Body::Unread>> Body::receive_into_spool(Owner owner, http::Exchange& exchange) {
  http::Reader& reader = exchange.request();
  Buffer gathered;
  while (true) {
    Buffer piece;
    std::size_t from = 0;
    std::tie(piece, from) = reader.take_body();
    if (!gathered.empty() || piece.size() - from < piece_bytes_min) {
      gathered.append(piece.view().substr(std::exchange(from, 0)));
      piece = gathered.size() < piece_bytes_min && !reader.done() ? Buffer{} : std::exchange(gathered, {});
    }
    const Done stored = co_await store(owner, std::span{piece.data(), piece.size()}.subspan(from));
    if (!stored) co_return unexpected(Unread{stored.error()});
    // Or each thread's pool would keep the pages that a surge has used, and memory would grow with the cores.
    piece.vacate();
    piece.release();
    claim_ = {};
    if (reader.done()) break;

    // No memory is held while the client is silent, so slow uploads keep nobody waiting.
    auto read = co_await exchange.await_body();
    if (read) {
      claim_ = co_await owner.spool.intake.pass(owner.waiter, owner.tenant, piece_bytes, owner.settings.memory_bytes,
                                                owner.deadline);
      if (!claim_) co_return unexpected(Unread{Trouble::no_turn});
      read = co_await exchange.read_ready(piece_bytes * 3 / 4);
    }
    if (!read) co_return unexpected(Unread{.bad = std::move(read.error())});
  }
  if (!entry_) co_return {};
  const Done fetched = co_await fetch(owner, owner.spool.intake);
  if (!fetched) co_return unexpected(Unread{fetched.error()});
  if (!is_counted()) claim_ = {};
  co_return {};
}

loop::Task<Done> Body::store(Owner owner, std::span<char> bytes) {
  if (bytes.empty()) co_return {};
  if (!entry_) entry_ = std::make_unique<Entry>(owner.spool, owner.tenant);
  co_return co_await entry_->append(owner, bytes);
}

loop::Task<Done> Body::fetch(Owner owner, Budget& budget) {
  const std::uint64_t size = entry_->size();
  claim_ = budget.stay(size, owner.settings.memory_bytes);
  if (!claim_)
    claim_ = co_await budget.pass(owner.waiter, owner.tenant, size, owner.settings.memory_bytes, owner.deadline);
  if (!claim_) co_return unexpected(Trouble::no_turn);
  if (bytes_.empty()) static_cast<void>(bytes_.room(size));
  bytes_.commit(from_ + size - bytes_.size());
  const Done read = co_await entry_->read(owner, {bytes_.data() + from_, size});
  parked_ = false;
  if (!read) leave_memory();
  co_return read;
}

void Body::leave_memory() noexcept {
  bytes_.vacate();
  claim_ = {};
  parked_ = true;
}

bool Body::stays_in(Budget& line, const Settings& settings) noexcept {
  if (!is_counted() || (claim_.is_of(line) && claim_.may_stay())) return true;
  if (parked_) return false;
  Claim claim = line.stay(view().size(), settings.memory_bytes);
  if (claim) claim_ = std::move(claim);
  return claim_.is_of(line) && claim_.may_stay();
}

loop::Task<Done> Body::park(Owner owner, Budget& line) {
  if (parked_ || stays_in(line, owner.settings)) co_return {};
  if (!entry_) {
    const Done stored = co_await store(owner, {bytes_.data() + from_, view().size()});
    if (!stored) {
      entry_.reset();
      co_return stored;
    }
  }
  leave_memory();
  co_return {};
}

loop::Task<Done> Body::recall(Owner owner, Budget& line) {
  if (stays_in(line, owner.settings) || claim_.is_of(line)) co_return {};
  if (!parked_) {
    // It must not hold another budget's memory while this line's backend is slow to take it.
    if (Claim claim = line.try_pass(owner.tenant, view().size(), owner.settings.memory_bytes)) {
      claim_ = std::move(claim);
      co_return {};
    }
    if (const Done parked = co_await park(owner, line); !parked || !parked_) co_return parked;
  }
  co_return co_await fetch(owner, line);
}

}  // namespace linegate::spool
