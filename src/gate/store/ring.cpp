#include "gate/store/ring.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "common/base/invariant.hpp"
#include "gate/store/failure.hpp"
#include "gate/store/file.hpp"

namespace linegate::store {

struct Ring::Header {
  std::array<char, 16> format{"linegate ring 1"};
  std::uint64_t synced = 0;
  std::array<std::uint64_t, 5> unused{};
};

struct Ring::Slot {
  Charge charge;
  std::uint64_t checksum;
  std::uint64_t unused;
};

namespace {

/// Catches a slot that was half written. The journal's hashes, not this, are what catch tampering.
std::uint64_t checksum_of(const Charge& charge) noexcept {
  const auto words = std::bit_cast<std::array<std::uint64_t, sizeof(Charge) / 8>>(charge);
  std::uint64_t sum = 0;
  std::uint64_t salt = 0;
  for (const auto word : words) {
    salt += 0x9E3779B97F4A7C15;
    const auto product = static_cast<unsigned __int128>(word ^ salt) * 0xD6E8FEB86659FD93;
    sum += static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
  }
  return sum;
}

/// The file appears whole or not at all.
void create(const std::filesystem::path& path, std::span<const std::byte> header, std::size_t bytes) {
  const auto draft = std::filesystem::path{path} += ".new";
  const File file{draft, O_RDWR | O_CREAT | O_TRUNC};
  // Btrfs would need new blocks for each rewrite. Filesystems that write in place refuse this, and need not have it.
  int in_place = FS_NOCOW_FL;
  ::ioctl(file.descriptor(), FS_IOC_SETFLAGS, &in_place);
  errno = ::posix_fallocate(file.descriptor(), 0, static_cast<off_t>(bytes));
  if (errno != 0) file.fail("allocate");
  file.write(0, header);
  file.sync();
  std::filesystem::rename(draft, path);
}

}  // namespace

Ring::Ring(const std::filesystem::path& path, std::uint32_t slots) {
  INVARIANT(std::has_single_bit(slots));
  const Header fresh;
  if (!std::filesystem::exists(path)) create(path, bytes_of(fresh), sizeof(Header) + slots * sizeof(Slot));
  const File file{path, O_RDWR};
  Header found{.format{}};
  file.read(0, std::as_writable_bytes(std::span{&found, 1}));
  const auto bytes = std::filesystem::file_size(path);
  size_ = static_cast<std::uint32_t>(bytes / sizeof(Slot));
  if (found.format != fresh.format || !std::has_single_bit(size_) || bytes != sizeof(Header) + size_ * sizeof(Slot)) {
    throw Failure{
        "{}: is damaged, or from a newer Linegate; removing it loses at most the charges of the last "
        "moment before a crash",
        path.string()};
  }
  // A sparse copy of the folder has holes, and filling one on a full disk would be a SIGBUS.
  errno = ::posix_fallocate(file.descriptor(), 0, static_cast<off_t>(bytes));
  if (errno != 0) file.fail("allocate");
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (memory == MAP_FAILED) file.fail("map");
  mapping_ = {static_cast<std::byte*>(memory), bytes};
  header_ = static_cast<Header*>(memory);
  slots_ = reinterpret_cast<Slot*>(header_ + 1);
}

Ring::~Ring() { ::munmap(mapping_.data(), mapping_.size()); }

Ring::Slot& Ring::slot(std::uint64_t sequence) const noexcept { return slots_[sequence & (size_ - 1)]; }

bool Ring::reserve() noexcept {
  if (room_.fetch_sub(1, std::memory_order_acquire) > 0) return true;
  unreserve();
  return false;
}

void Ring::append(const Charge& charge) noexcept {
  // Under a lock, so that a kill never leaves a gap before a charge whose reply went out.
  const std::scoped_lock lock{mutex_};
  const auto sequence = last_.load(std::memory_order_relaxed) + 1;
  Slot& target = slot(sequence);
  target.charge = charge;
  target.charge.sequence = sequence;
  target.checksum = checksum_of(target.charge);
  last_.store(sequence, std::memory_order_release);
  const auto* soon = reinterpret_cast<const char*>(&slot(sequence + 2));
  for (std::size_t line = 0; line < sizeof(Slot); line += 64) __builtin_prefetch(soon + line, 1);
}

std::optional<Charge> Ring::find(std::uint64_t sequence) const noexcept {
  const Slot& found = slot(sequence);
  if (found.charge.sequence != sequence || found.checksum != checksum_of(found.charge)) return {};
  return found.charge;
}

void Ring::resume(std::uint64_t last) {
  for (Slot& stale : std::span{slots_, size_}) {
    if (stale.charge.sequence > last) stale = {};
  }
  set_synced(last);
  if (::msync(mapping_.data(), mapping_.size(), MS_SYNC) != 0) throw std::system_error{errno, std::generic_category()};
  ::madvise(mapping_.data(), mapping_.size(), MADV_DONTNEED);  // Pages count as ours again only once they are used.
  last_ = last;
  room_ = size_;
}

const Charge& Ring::at(std::uint64_t sequence) const noexcept { return slot(sequence).charge; }

void Ring::touch_ahead(std::uint64_t slots) noexcept {
  constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, from Linux 5.14. Without it the appends fault instead.
  constexpr std::size_t page_max = 64 << 10;
  const std::size_t start = (sizeof(Header) + ((last() + 1) & (size_ - 1)) * sizeof(Slot)) / page_max * page_max;
  const std::size_t bytes = std::min(slots * sizeof(Slot) + 2 * page_max, mapping_.size());
  const std::size_t before_end = std::min(bytes, mapping_.size() - start);
  ::madvise(&mapping_[start], before_end, populate_write);
  if (before_end < bytes) ::madvise(mapping_.data(), bytes - before_end, populate_write);
}

std::uint64_t Ring::synced() const noexcept { return std::atomic_ref{header_->synced}.load(); }

void Ring::set_synced(std::uint64_t sequence) noexcept { std::atomic_ref{header_->synced}.store(sequence); }

}  // namespace linegate::store
