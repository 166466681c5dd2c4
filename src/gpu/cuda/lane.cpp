#include "gpu/cuda/lane.hpp"

#include <algorithm>

#include "gpu/cuda/kernels.hpp"

namespace linegate::gpu {

void Lane::write(char* address, std::string_view bytes) {
  const ScrubAtExit scrub = scrubbing(bytes.size());
  for (std::size_t piece = 0, at = 0; at < bytes.size(); ++piece, at += buffer_bytes) {
    if (piece >= 2) await_copied(piece - 2);
    copy(address + at, buffer(piece), bytes.copy(buffer(piece), buffer_bytes, at), stream());
    mark_copied(piece);
  }
  finish(stream());
}

void Lane::read(const char* address, std::span<char> into) {
  const ScrubAtExit scrub = scrubbing(into.size());
  const auto size_at = [&](std::size_t at) { return std::min(buffer_bytes, into.size() - at); };
  const auto ask = [&](std::size_t piece) {
    const std::size_t at = piece * buffer_bytes;
    if (at >= into.size()) return;
    copy(buffer(piece), address + at, size_at(at), stream());
    mark_copied(piece);
  };
  ask(0);
  for (std::size_t piece = 0, at = 0; at < into.size(); ++piece, at += buffer_bytes) {
    ask(piece + 1);
    await_copied(piece);
    std::memcpy(&into[at], buffer(piece), size_at(at));
  }
}

bool Lane::scrub(char* address, std::uint64_t bytes) {
  auto* found = reinterpret_cast<unsigned*>(buffer(0));
  *found = 0;
  scrub_on_device(address, bytes, stream());
  find_residue(address, bytes, found, stream());
  finish(stream());
  return *found == 0;
}

ScrubAtExit Lane::scrubbing(std::size_t bytes) const noexcept {
  return {stream(), buffer(0), std::min(bytes, 2 * buffer_bytes)};
}

void Lane::mark_copied(std::size_t piece) { check(cudaEventRecord(copied_[piece % 2].get(), stream()), "mark a copy"); }

void Lane::await_copied(std::size_t piece) { check(cudaEventSynchronize(copied_[piece % 2].get()), "copy"); }

}  // namespace linegate::gpu
