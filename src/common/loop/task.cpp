#include "common/loop/task.hpp"

#include <array>

namespace linegate::loop::detail {
namespace {

constexpr std::size_t step_bytes = 128;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kept_max = 0;  // So that the use of a finished frame is found.
#else
constexpr std::size_t kept_max = 256;
#endif

/// A turn of the loop starts and ends frames by the dozen, which is more than malloc's own cache holds.
struct Frames {
  struct Shelf {
    void* top = nullptr;  // A free frame starts with the address of the next.
    std::size_t count = 0;

    void* pop() noexcept {
      --count;
      return std::exchange(top, *static_cast<void**>(top));
    }
  };
  std::array<Shelf, 32> shelves;

  ~Frames() {
    for (auto& shelf : shelves) {
      while (shelf.top) ::operator delete(shelf.pop());
    }
  }
};

thread_local Frames frames;

}  // namespace

void* take_frame(std::size_t bytes) {
  const std::size_t size = bytes / step_bytes;
  if (size < frames.shelves.size() && frames.shelves[size].top) return frames.shelves[size].pop();
  return ::operator new((size + 1) * step_bytes);
}

void give_frame(void* frame, std::size_t bytes) noexcept {
  const std::size_t size = bytes / step_bytes;
  if (size >= frames.shelves.size() || frames.shelves[size].count == kept_max) return ::operator delete(frame);
  ++frames.shelves[size].count;
  *static_cast<void**>(frame) = std::exchange(frames.shelves[size].top, frame);
}

}  // namespace linegate::loop::detail
