#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace linegate::store {

/// An open file or folder. Errors throw `Failure`.
class File {
 public:
  /// `flags` are those of open(2). A new file is for its owner alone.
  File(std::filesystem::path path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  /// Returns how much was read: less than asked only at the end of the file.
  std::size_t read(std::uint64_t offset, std::span<std::byte> into) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void truncate(std::uint64_t size) const;
  void sync() const;
  /// False when someone else has it locked. The lock ends with this object, or with the process.
  [[nodiscard]] bool try_lock() const;

  /// Throws "PATH: cannot ACTION: the reason in errno".
  [[noreturn]] void fail(std::string_view action) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// Empty if there is no such file.
[[nodiscard]] std::string read_whole(const std::filesystem::path& path);
/// The file appears whole or not at all, and is on the disk.
void write_whole(const std::filesystem::path& path, std::string_view text);

template <class T>
[[nodiscard]] std::span<const std::byte> bytes_of(const T& value) noexcept {
  return std::as_bytes(std::span{&value, 1});
}

}  // namespace linegate::store
