#include "node/pool/card_memory.hpp"

#include <algorithm>

#include "common/base/buffer.hpp"

namespace linegate::node {
namespace {

constexpr std::uint64_t alignment = 512;

auto or_exit(auto work) noexcept {
  try {
    return work();
  } catch (const gpu::Failure& error) {
    fmt::print(stderr, "The pool's card has failed, so the node stops: {}\n", error.what());
    std::_Exit(1);
  }
}

}  // namespace

Expected<std::unique_ptr<CardMemory>> CardMemory::open(const std::string& uuid, std::uint64_t ceiling) {
  try {
    return std::make_unique<CardMemory>(gpu::open_device(uuid, ceiling), ceiling);
  } catch (const gpu::Failure& error) {
    return failure("pool.gpu cannot be used: {}", error.what());
  }
}

CardMemory::CardMemory(std::unique_ptr<gpu::Device> device, std::uint64_t ceiling)
    : device_(std::move(device)), ceiling_(std::min(ceiling, device_->capacity())) {}

CardMemory::~CardMemory() {
  for (const auto block : aside_) scrub_and_free(block.data(), block.size());
}

char* CardMemory::set_aside(std::uint64_t bytes) {
  char* address = footprint(bytes) < capacity() ? allocate(bytes, ceiling_) : nullptr;
  if (address == nullptr) return nullptr;
  aside_.emplace_back(address, bytes);
  aside_bytes_ += footprint(bytes);
  return address;
}

std::uint64_t CardMemory::used() const {
  return or_exit([&] { return device_->used(); }) - aside_bytes_;
}

std::uint64_t CardMemory::footprint(std::uint64_t bytes) const noexcept {
  return (bytes + Buffer::padding + alignment - 1) / alignment * alignment;
}

char* CardMemory::allocate(std::uint64_t bytes, std::uint64_t /*ceiling*/) {
  return or_exit([&] { return device_->allocate(footprint(bytes)); });
}

void CardMemory::scrub_and_free(char* address, std::uint64_t bytes) noexcept {
  or_exit([&] { device_->scrub_and_free(address, footprint(bytes)); });
}

void CardMemory::trim() noexcept {
  or_exit([&] { device_->trim(); });
}

void CardMemory::write(char* address, std::string_view bytes) {
  or_exit([&] { device_->write(address, bytes); });
}

void CardMemory::read(const char* address, std::span<char> into) const {
  or_exit([&] { device_->read(address, into); });
}

}  // namespace linegate::node
