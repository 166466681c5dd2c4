#include "gate/request/paced_sink.hpp"

#include <algorithm>

namespace linegate::request {
namespace {

constexpr double piece_seconds = 0.02;

}  // namespace

Paces::Pair& Paces::of(const tenants::Tenant& tenant) {
  const std::lock_guard guard{mutex_};
  return paces_[tenant.id()];
}

void PacedSink::begin(int status, std::optional<std::uint64_t> length) {
  streamed_ = !length;
  inner_.begin(status, length);
}

std::size_t PacedSink::next_piece(std::string_view bytes, double tokens_a_byte) const noexcept {
  double size = bytes.size();
  if (caps_.bytes_a_second > 0) size = std::min(size, caps_.bytes_a_second * piece_seconds);
  if (caps_.tokens_a_second > 0 && tokens_a_byte > 0) {
    size = std::min(size, caps_.tokens_a_second * piece_seconds / tokens_a_byte);
  }
  auto end = static_cast<std::size_t>(size);
  if (!streamed_) return std::min(end + 1, bytes.size());
  while ((end = bytes.find('\n', end)) != std::string_view::npos) {
    const std::string_view piece = bytes.substr(0, ++end);
    if (piece.ends_with("\n\n") || piece.ends_with("\n\r\n")) return end;
  }
  return bytes.size();
}

loop::Task<loop::Io> PacedSink::write(std::string_view bytes, bool last) {
  const std::uint64_t tokens = std::max(reply_->usage(0).output, tokens_counted_) - tokens_counted_;
  tokens_counted_ += tokens;
  const double tokens_a_byte = static_cast<double>(tokens) / std::max<std::size_t>(bytes.size(), 1);
  for (;;) {
    const std::string_view piece = bytes.substr(0, next_piece(bytes, tokens_a_byte));
    bytes.remove_prefix(piece.size());

    const Instant now = waiter_.loop().now();
    Instant due = now;
    if (caps_.bytes_a_second > 0) due = pace_.bytes.book(piece.size(), caps_.bytes_a_second, now);
    if (caps_.tokens_a_second > 0) {
      due = std::max(due, pace_.tokens.book(piece.size() * tokens_a_byte, caps_.tokens_a_second, now));
    }
    loop::Io io = co_await waiter_.sleep_until(due);
    // Whoever cancels still gets to send its last words.
    if (io == loop::Io::ok || (last && bytes.empty())) io = co_await inner_.write(piece, last && bytes.empty());
    if (io != loop::Io::ok || bytes.empty()) co_return io;
  }
}

}  // namespace linegate::request
