#include "common/files/file.hpp"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace linegate::files {

Expected<std::string> read_file(const std::filesystem::path& path, std::size_t bytes_max) {
  const auto too_large = [&] { return failure("{}: larger than the limit of {} bytes", path.string(), bytes_max); };
  std::error_code no_size;
  const auto size = std::filesystem::file_size(path, no_size);
  if (!no_size && size > bytes_max) return too_large();

  std::ifstream in(path, std::ios::binary);
  std::string bytes;
  if (!no_size) bytes.reserve(size);
  std::array<char, 65536> block;
  while (in.read(block.data(), block.size()) || in.gcount() > 0) {
    bytes.append(block.data(), in.gcount());
    if (bytes.size() > bytes_max) return too_large();
  }
  if (!in.eof()) return failure("{}: cannot be read: {}", path.string(), std::strerror(errno));
  return bytes;
}

}  // namespace linegate::files
