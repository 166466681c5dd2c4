#include "gate/spool/spool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "common/base/scrub.hpp"

namespace linegate::spool {
namespace {

std::uint64_t slot_bytes(std::uint64_t size) noexcept { return std::bit_ceil(std::max<std::uint64_t>(size, 4096)); }

Nonce nonce_of(std::uint64_t piece) noexcept {
  Nonce nonce{};
  std::memcpy(nonce.data(), &piece, sizeof piece);
  return nonce;
}

}  // namespace

Expected<std::unique_ptr<Spool>> Spool::open(const std::filesystem::path& folder, Log log) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  std::string name = folder / "waiting-XXXXXX";
  const int file = error ? -1 : mkostemp(name.data(), O_CLOEXEC);
  if (file < 0) {
    return failure("the spool cannot use {}: {}; set spool.path to a folder that the gate can write", folder.string(),
                   std::strerror(error ? error.value() : errno));
  }
  unlink(name.c_str());
  // Neighbouring slots have nothing to do with each other, so reading ahead would be wasted.
  posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
  return std::unique_ptr<Spool>{new Spool{file, std::move(log)}};
}

Spool::Spool(int file, Log log)
    : file_(file), log_(std::move(log)), sweeper_([this](const std::stop_token& stop) { sweep(stop); }) {}

Spool::~Spool() {
  sweeper_ = {};
  close(file_);
}

std::uint64_t Spool::bytes() const {
  const std::lock_guard guard{mutex_};
  return bytes_;
}

Expected<Spool::Piece, Trouble> Spool::allot(TenantId tenant, std::uint64_t size, const Settings& settings) {
  const std::lock_guard guard{mutex_};
  if (bytes_ + size > settings.bytes) return unexpected(Trouble::full);
  if (tenant_bytes_[tenant] + size > settings.tenant_bytes) return unexpected(Trouble::tenant_full);
  bytes_ += size;
  tenant_bytes_[tenant] += size;
  auto& free = free_slots_[std::countr_zero(slot_bytes(size))];
  if (free.empty()) return Piece{std::exchange(end_, end_ + slot_bytes(size)), size};
  const Piece piece{free.back(), size};
  free.pop_back();
  return piece;
}

void Spool::release(TenantId tenant, std::span<const Piece> pieces) noexcept {
  const std::lock_guard guard{mutex_};
  for (const Piece& piece : pieces) {
    bytes_ -= piece.size;
    tenant_bytes_[tenant] -= piece.size;
    released_.push_back(piece);
  }
  released_some_.notify_one();
}

/// Gives the blocks of released pieces back to the file system, and only then lets their slots be used again.
void Spool::sweep(const std::stop_token& stop) {
  for (std::unique_lock guard{mutex_}; released_some_.wait(guard, stop, [this] { return !released_.empty(); });) {
    for (const Piece& piece : std::exchange(released_, {})) {
      guard.unlock();
      fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, piece.offset, slot_bytes(piece.size));
      guard.lock();
      free_slots_[std::countr_zero(slot_bytes(piece.size))].push_back(piece.offset);
    }
  }
}

Done Spool::check(int error) {
  if (error == 0) return {};
  if (last_error_.exchange(error) != error) log_(fmt::format("the spool's disk failed: {}", std::strerror(error)));
  return unexpected(error == ENOSPC || error == EDQUOT ? Trouble::full : Trouble::disk_failed);
}

Entry::Entry(Spool& spool, TenantId tenant) : spool_(spool), tenant_(tenant) { randomize(key_); }

Entry::~Entry() {
  scrub(key_.data(), key_.size());
  spool_.release(tenant_, pieces_);
}

loop::Task<Done> Entry::append(Owner owner, std::span<char> bytes) {
  auto piece = spool_.allot(tenant_, bytes.size(), owner.settings);
  if (!piece) co_return unexpected(piece.error());
  const Nonce nonce = nonce_of(pieces_.size());
  piece->tag = encrypt(key_, nonce, bytes);
  const int error = co_await owner.disk.run(owner.waiter, {Direction::write, spool_.file_, bytes, piece->offset});
  if (error == 0) {
    pieces_.push_back(*piece);
    size_ += bytes.size();
  } else {
    static_cast<void>(decrypt(key_, nonce, bytes, piece->tag));
    spool_.release(tenant_, {&*piece, 1});
  }
  co_return spool_.check(error);
}

loop::Task<Done> Entry::read(Owner owner, std::span<char> into) {
  for (std::size_t index = 0; index < pieces_.size(); ++index) {
    const Spool::Piece& piece = pieces_[index];
    const auto bytes = std::exchange(into, into.subspan(piece.size)).first(piece.size);
    int error = co_await owner.disk.run(owner.waiter, {Direction::read, spool_.file_, bytes, piece.offset});
    if (error == 0 && !decrypt(key_, nonce_of(index), bytes, piece.tag)) error = EBADMSG;
    if (error != 0) co_return spool_.check(error);
  }
  owner.waiter.loop().scrub_stack_soon();
  co_return {};
}

}  // namespace linegate::spool
