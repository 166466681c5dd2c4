#include "gate/spool/disk.hpp"

#include <liburing.h>
#include <unistd.h>

#include <cerrno>

#include "common/loop/handle.hpp"

namespace linegate::spool {
namespace {

constexpr unsigned in_flight_max = 256;  // More go to other threads.

/// Takes in what one system call returned: a count, or a negated errno. Returns an errno that ends the transfer.
int advance(Transfer& transfer, std::int64_t result) noexcept {
  if (result <= 0) return result == -EINTR ? 0 : result == 0 ? ENODATA : static_cast<int>(-result);
  transfer.bytes = transfer.bytes.subspan(result);
  transfer.offset += result;
  return 0;
}

struct Completion : std::suspend_always {
  std::coroutine_handle<> sleeper;
  int result = 0;
  void await_suspend(std::coroutine_handle<> caller) noexcept { sleeper = caller; }
};

}  // namespace

int run_blocking(Transfer transfer) noexcept {
  int error = 0;
  while (error == 0 && !transfer.bytes.empty()) {
    const auto& [direction, file, bytes, offset] = transfer;
    const auto moved = direction == Direction::read ? pread(file, bytes.data(), bytes.size(), offset)
                                                    : pwrite(file, bytes.data(), bytes.size(), offset);
    error = advance(transfer, moved < 0 ? -errno : moved);
  }
  return error;
}

struct Disk::Ring {
  io_uring raw{};
  loop::Handle<uv_poll_t> poll;  // Null where io_uring is forbidden.
  unsigned in_flight = 0;

  explicit Ring(loop::Loop& loop) {
    if (io_uring_queue_init(in_flight_max, &raw, 0) != 0) return;
    poll = loop::make_handle<uv_poll_t>(this);
    uv_poll_init(loop.raw(), poll.get(), raw.ring_fd);
    uv_poll_start(poll.get(), UV_READABLE, [](uv_poll_t* ready, int, int) { static_cast<Ring*>(ready->data)->reap(); });
  }
  Ring(const Ring&) = delete;
  ~Ring() {
    if (!poll) return;
    poll.reset();
    io_uring_queue_exit(&raw);
  }

  bool submit(const Transfer& transfer, Completion& completion) noexcept {
    io_uring_sqe* entry = poll && in_flight < in_flight_max ? io_uring_get_sqe(&raw) : nullptr;
    if (!entry) return false;
    io_uring_prep_rw(transfer.direction == Direction::read ? IORING_OP_READ : IORING_OP_WRITE, entry, transfer.file,
                     transfer.bytes.data(), transfer.bytes.size(), transfer.offset);
    io_uring_sqe_set_data(entry, &completion);
    io_uring_submit(&raw);
    if (io_uring_sq_ready(&raw) == 0) return ++in_flight;
    // The entry cannot be taken back, and would go with the next one.
    io_uring_prep_nop(entry);
    io_uring_sqe_set_data(entry, nullptr);
    return false;
  }

  void reap() {
    io_uring_cqe* entry = nullptr;
    // Only those that are there now, so that the loop's sockets get their turn.
    for (unsigned left = io_uring_cq_ready(&raw); left > 0 && io_uring_peek_cqe(&raw, &entry) == 0; --left) {
      auto* const completion = static_cast<Completion*>(io_uring_cqe_get_data(entry));
      const int result = entry->res;
      io_uring_cqe_seen(&raw, entry);
      if (!completion) continue;
      --in_flight;
      completion->result = result;
      completion->sleeper.resume();
    }
  }
};

Disk::Disk(loop::Loop& loop) : loop_(loop) {}
Disk::~Disk() = default;

loop::Task<int> Disk::run(loop::Waiter& waiter, Transfer transfer) {
  if (!ring_) ring_ = std::make_unique<Ring>(loop_);
  int error = 0;
  while (error == 0 && !transfer.bytes.empty()) {
    Completion completion;
    if (!ring_->submit(transfer, completion)) {
      co_await waiter.beside([&] { error = run_blocking(transfer); });
      break;
    }
    co_await completion;
    error = advance(transfer, completion.result);
  }
  co_return error;
}

}  // namespace linegate::spool
