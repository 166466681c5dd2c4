#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <map>
#include <mutex>
#include <vector>

#include "common/base/buffer.hpp"
#include "common/base/scrub.hpp"
#include "node/pool/cgroup.hpp"
#include "node/pool/memory.hpp"

namespace linegate::node {
namespace {

// Fresh pages cost a fault each and the kernel's own clearing, which is more than the scrub.
constexpr std::uint64_t kept_bytes_max = 512 << 20;
constexpr std::uint64_t huge_page_bytes = 2 << 20;

class HostMemory final : public Memory {
 public:
  HostMemory() = default;
  HostMemory(const HostMemory&) = delete;
  ~HostMemory() override { trim(); }

  [[nodiscard]] std::string_view kind() const noexcept override { return "host"; }
  [[nodiscard]] bool is_host() const noexcept override { return true; }

  [[nodiscard]] std::uint64_t capacity() const override {
    std::uint64_t bytes = sysconf(_SC_PHYS_PAGES) * page_bytes_;
    for (auto group = own_cgroup(); group.has_relative_path(); group = group.parent_path()) {
      if (std::uint64_t limit = 0; std::ifstream{group / "memory.max"} >> limit) bytes = std::min(bytes, limit);
    }
    return bytes;
  }

  [[nodiscard]] std::uint64_t used() const override {
    const std::lock_guard guard{mutex_};
    return mapped_;
  }

  /// Eight sizes to each doubling, so that a freed block is likely to suit another request.
  [[nodiscard]] std::uint64_t footprint(std::uint64_t bytes) const noexcept override {
    bytes += Buffer::padding;
    const std::uint64_t step = std::max(std::bit_floor(bytes) / 8, page_bytes_);
    return (bytes + step - 1) / step * step;
  }

  [[nodiscard]] char* allocate(std::uint64_t bytes, std::uint64_t ceiling) override {
    const std::uint64_t size = footprint(bytes);
    const std::lock_guard guard{mutex_};
    if (const auto found = kept_.find(size); found != kept_.end()) return take_kept(found);
    while (!kept_.empty() && mapped_ + size > ceiling) unmap_largest();
    void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) return nullptr;
    madvise(block, size, MADV_DONTDUMP);
    madvise(block, size, size < huge_page_bytes ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    mapped_ += size;
    return static_cast<char*>(block);
  }

  void scrub_and_free(char* address, std::uint64_t bytes) noexcept override {
    scrub(address, bytes);
    const std::uint64_t size = footprint(bytes);
    const std::lock_guard guard{mutex_};
    kept_[size].push_back(address);
    kept_bytes_ += size;
    while (kept_bytes_ > kept_bytes_max) unmap_largest();
  }

  void trim() noexcept override {
    const std::lock_guard guard{mutex_};
    while (!kept_.empty()) unmap_largest();
  }

  void write(char* address, std::string_view bytes) override { bytes.copy(address, bytes.size()); }
  void read(const char* address, std::span<char> into) const override {
    std::copy_n(address, into.size(), into.data());
  }

 private:
  using Shelves = std::map<std::uint64_t, std::vector<char*>>;

  char* take_kept(Shelves::iterator shelf) noexcept {
    char* block = shelf->second.back();
    shelf->second.pop_back();
    kept_bytes_ -= shelf->first;
    if (shelf->second.empty()) kept_.erase(shelf);
    return block;
  }

  void unmap_largest() noexcept {
    const auto shelf = std::prev(kept_.end());
    const std::uint64_t size = shelf->first;
    munmap(take_kept(shelf), size);
    mapped_ -= size;
  }

  const std::uint64_t page_bytes_ = sysconf(_SC_PAGESIZE);
  mutable std::mutex mutex_;
  Shelves kept_;  // Scrubbed blocks, by size.
  std::uint64_t kept_bytes_ = 0;
  std::uint64_t mapped_ = 0;
};

}  // namespace

std::unique_ptr<Memory> host_memory() { return std::make_unique<HostMemory>(); }

}  // namespace linegate::node
