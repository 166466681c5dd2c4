#include "common/base/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "common/base/scrub.hpp"

namespace linegate {
namespace {

constexpr std::size_t block_bytes_min = 4096;
// For each size and thread. More goes back to the kernel.
constexpr std::size_t kept_bytes_max = 16 << 20;
constexpr std::size_t kept_blocks_max = 512;

/// Blocks are powers of two. A free block starts with the address of the next.
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  ~Pool() {
    for (std::size_t bytes = block_bytes_min; bytes < kept_bytes_max; bytes *= 2) {
      while (shelf_for(bytes).top) munmap(take(bytes), bytes);
    }
  }

  void* take(std::size_t bytes) {
    if (auto& shelf = shelf_for(bytes); shelf.top) {
      shelf.bytes -= bytes;
      return std::exchange(shelf.top, *static_cast<void**>(shelf.top));
    }
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc{};
    madvise(block, bytes, MADV_DONTDUMP);
    // Neighbouring small blocks would merge into huge pages that are mostly unused.
    madvise(block, bytes, bytes < kept_bytes_max / 4 ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    return block;
  }

  void give(void* block, std::size_t bytes) noexcept {
    auto& shelf = shelf_for(bytes);
    if (shelf.bytes + bytes >= std::min(kept_bytes_max, kept_blocks_max * bytes)) {
      munmap(block, bytes);
      return;
    }
    shelf.bytes += bytes;
    *static_cast<void**>(block) = std::exchange(shelf.top, block);
  }

 private:
  struct Shelf {
    void* top = nullptr;
    std::size_t bytes = 0;
  };
  Shelf& shelf_for(std::size_t bytes) noexcept { return shelves_[std::countr_zero(bytes)]; }

  std::array<Shelf, 65> shelves_;
};

thread_local Pool pool;

}  // namespace

void Buffer::grow(std::size_t capacity) {
  const std::size_t bytes = std::bit_ceil(std::max(capacity + padding, block_bytes_min));
  Buffer larger;
  larger.data_ = static_cast<char*>(pool.take(bytes));
  larger.capacity_ = bytes - padding;
  larger.append(view());
  swap(larger);
}

void Buffer::vacate() noexcept {
  if (!data_) return;
  scrub(data_, std::exchange(written_, 0));
  madvise(data_, capacity_ + padding, MADV_DONTNEED);
}

void Buffer::give_back() noexcept {
  scrub(data_, written_);
  pool.give(std::exchange(data_, nullptr), capacity_ + padding);
  size_ = written_ = capacity_ = 0;
}

}  // namespace linegate
