#include "common/hub/cache.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace linegate::hub {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File create(const std::string& path) { return {std::fopen(path.c_str(), "we"), std::fclose}; }

auto cannot_write(const fs::path& file) {
  return failure("{}: cannot be written: {}", file.string(), std::strerror(errno));
}

Expected<void> write_through(const std::string& draft, const fs::path& file, const Writer& write) {
  const File out = create(draft);
  if (!out) return cannot_write(file);
  auto written = write(out.get());
  if (std::fflush(out.get()) != 0 || std::ferror(out.get())) written = cannot_write(file);
  if (written && (fsync(fileno(out.get())) != 0 || std::rename(draft.c_str(), file.c_str()) != 0)) {
    written = cannot_write(file);
  }
  if (!written) std::remove(draft.c_str());
  return written;
}

}  // namespace

fs::path cache_folder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache && *cache) return fs::path{cache} / "linegate";
  const char* home = std::getenv("HOME");
  return fs::path{home ? home : "."} / ".cache/linegate";
}

Expected<void> put(std::FILE* out, std::string_view bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), out);
  return {};
}

Expected<void> replace_file(const fs::path& file, const Writer& write) {
  std::error_code absent;
  // A rename would put a plain file in the place of a link, a pipe or a device.
  if (const auto status = fs::status(file, absent); fs::exists(status) && !fs::is_regular_file(status)) {
    return failure("{}: not a plain file; give the name of a file to write", file.string());
  }
  const auto target = fs::exists(file, absent) ? fs::canonical(file, absent) : file;
  return write_through(fmt::format("{}.{}.part", target.string(), getpid()), target, write);
}

Expected<void> make_once(const fs::path& file, const Writer& write) {
  std::error_code ignored;
  if (fs::exists(file, ignored)) return {};
  fs::create_directories(file.parent_path(), ignored);
  const File lock = create(file.string() + ".lock");
  if (!lock || flock(fileno(lock.get()), LOCK_EX) != 0) {
    return failure("{}; set XDG_CACHE_HOME to a folder that can be", cannot_write(file).value());
  }
  if (fs::exists(file, ignored)) return {};
  // Under the lock one name will do, so an interrupted download is overwritten by the next.
  return write_through(file.string() + ".part", file, write);
}

}  // namespace linegate::hub
