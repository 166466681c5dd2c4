#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

namespace linegate {

/// The only place where payload may live. Its memory comes from a pool for each thread, stays out of core dumps,
/// and is scrubbed, as far as it was written, before anything else can use it. An empty default one holds no memory.
class Buffer {
 public:
  /// This many bytes past the capacity can be read, so that vector code may overrun.
  static constexpr std::size_t padding = 64;

  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { release(); }

  [[nodiscard]] char* data() noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::string_view view() const noexcept { return {data_, size_}; }

  /// All the room after the content, which is at least `bytes`. The content may move.
  /// Whoever writes there calls `commit`, since only committed bytes are scrubbed.
  [[nodiscard]] std::span<char> room(std::size_t bytes) {
    if (capacity_ - size_ < bytes) grow(size_ + bytes);
    return {data_ + size_, capacity_ - size_};
  }
  void commit(std::size_t bytes) noexcept {
    size_ += bytes;
    if (size_ > written_) written_ = size_;
  }

  void append(std::string_view bytes) {
    if (bytes.empty()) return;
    std::memcpy(room(bytes.size()).data(), bytes.data(), bytes.size());
    commit(bytes.size());
  }
  /// Closes up a gap. Bytes before it stay where they are.
  void erase(std::size_t at, std::size_t bytes) noexcept {
    if (bytes == 0) return;
    std::memmove(data_ + at, data_ + at + bytes, size_ - at - bytes);
    size_ -= bytes;
  }

  /// Scrubs the memory and gives its pages to the kernel, but keeps the size and the address. It then reads as zeros.
  /// Whoever fills it again calls `commit(0)`.
  void vacate() noexcept;

  /// Scrubs the memory and gives it back.
  void release() noexcept {
    if (data_) give_back();
  }

 private:
  void grow(std::size_t capacity);
  void give_back() noexcept;
  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(written_, other.written_);
    std::swap(capacity_, other.capacity_);
  }

  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t written_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace linegate
