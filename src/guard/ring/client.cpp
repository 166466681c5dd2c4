#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "common/base/time.hpp"
#include "guard/ring/door.hpp"
#include "guard/ring/layout.hpp"

using namespace linegate;
using namespace linegate::ring;

struct lg_ring {
  Head* head;
  std::size_t bytes;
  Lanes lanes;
  std::string names, sent_names;
  lg_ring_info info;
  std::uint32_t sent = 0, seen = 0;
};

namespace {

std::int64_t now_ns() noexcept { return Instant{std::chrono::steady_clock::now()}.time_since_epoch().count(); }
std::string text_of(std::span<const char> field) { return {field.data(), strnlen(field.data(), field.size())}; }

}  // namespace

lg_ring* lg_ring_open(const char* path) {
  const Descriptor connection = knock(path);
  const Descriptor memory = connection ? take_over(connection) : Descriptor{};
  struct stat status{};
  if (!memory || fstat(memory.get(), &status) != 0) return nullptr;
  const auto bytes = static_cast<std::size_t>(status.st_size);
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory.get(), 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* head = static_cast<Head*>(mapped);
  const Shape shape = bytes >= sizeof(Head) && head->format == format ? head->shape : Shape{};
  if (Lanes::bytes(shape) != bytes) {
    munmap(mapped, bytes);
    errno = EPROTO;
    return nullptr;
  }
  auto* ring = new lg_ring{
      head, bytes, {static_cast<std::byte*>(mapped), shape}, text_of(head->names), text_of(head->sent_names)};
  ring->info = {shape.period_ns,  shape.width,         shape.rows_max,          shape.state_width,
                shape.sent_width, ring->names.c_str(), ring->sent_names.c_str()};
  return ring;
}

void lg_ring_close(lg_ring* ring) {
  if (ring) munmap(ring->head, ring->bytes);
  delete ring;
}

const lg_ring_info* lg_ring_describe(const lg_ring* ring) { return &ring->info; }

double* lg_ring_claim(lg_ring* ring) {
  ring->sent = ring->lanes.in.newest() + 1;
  return ring->lanes.in.claim(ring->sent);
}

void lg_ring_publish(lg_ring* ring, uint32_t rows, int64_t time_ns) {
  ring->lanes.in.publish(ring->sent, {time_ns == 0 ? now_ns() : time_ns, rows});
}

int lg_ring_read(lg_ring* ring, int64_t timeout_ns, lg_ring_cycle* cycle, double* state, double* sent) {
  const auto copy = [&](const lg_ring_cycle& note, std::span<const double> numbers) {
    *cycle = note;
    std::ranges::copy(numbers.first(ring->info.state_width), state);
    std::ranges::copy(numbers.subspan(ring->info.state_width), sent);
  };
  for (std::int64_t began = 0;;) {
    const std::uint32_t newest = ring->lanes.out.newest();
    const bool taken = ring->lanes.out.take(ring->seen, copy);
    // Asked after the copy, since the guard clears this before it scrubs the rest.
    if (ring->head->format != format) return -1;
    if (taken || timeout_ns <= 0) return taken;
    if (began == 0) began = now_ns();
    const std::int64_t left = timeout_ns - (now_ns() - began);
    if (left <= 0) return 0;
    const timespec patience{left / 1'000'000'000, left % 1'000'000'000};
    syscall(SYS_futex, &ring->lanes.out.newest(), FUTEX_WAIT, newest, &patience);
  }
}
