#include "gate/batch/records.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>

#include "gate/spool/disk.hpp"

namespace linegate::batch {
namespace {

using spool::Direction;

constexpr std::string_view version_line = "linegate records 1\n";

/// Comes before each record's ciphertext. The tag covers what precedes the nonce.
struct Head {
  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  Note note;
  spool::Nonce nonce{};  // Random, since a record that was cut off is written again.
  spool::Tag tag{};

  [[nodiscard]] std::span<char> bytes() noexcept { return {reinterpret_cast<char*>(this), sizeof *this}; }
  [[nodiscard]] std::string_view covered() noexcept { return {bytes().data(), offsetof(Head, nonce)}; }
};
static_assert(sizeof(Head) == 56 && std::has_unique_object_representations_v<Head>);

}  // namespace

int sync_path(const std::filesystem::path& path) noexcept {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return errno;
  const int error = fsync(file) == 0 ? 0 : errno;
  close(file);
  return error;
}

Expected<std::unique_ptr<Records>> Records::open(const Content& content, Mode mode) {
  const int file = ::open(content.path.c_str(), O_CLOEXEC | (mode == Mode::read ? O_RDONLY : O_RDWR | O_CREAT), 0600);
  if (file < 0) return failure("{}: {}", content.path.string(), std::strerror(errno));
  std::unique_ptr<Records> records{new Records{file, content, mode}};
  return records->begin().map([&] { return std::move(records); });
}

Records::~Records() { close(file_); }

tl::unexpected<std::string> Records::failed(int error) const {
  return failure("{}: {}", content_.path.string(), error == EBADMSG ? "it is damaged" : std::strerror(error));
}

Expected<void> Records::begin() {
  end_ = lseek(file_, 0, SEEK_END);
  offset_ = version_line.size();
  const bool is_new = mode_ == Mode::append && end_ < offset_;
  std::string line{version_line};
  if (const int error = spool::run_blocking({is_new ? Direction::write : Direction::read, file_, line, 0})) {
    return failed(error);
  }
  if (line != version_line) return failure("{}: this version cannot read its format", content_.path.string());
  end_ = std::max(end_, offset_);
  return {};
}

Expected<bool> Records::next(Buffer& into, Note& note) {
  if (offset_ == end_) return false;
  Head head;
  int error = spool::run_blocking({Direction::read, file_, head.bytes(), offset_});
  if (error == 0 && (head.offset != offset_ || offset_ + sizeof head + head.size > end_)) error = EBADMSG;
  if (error == 0) {
    const auto text = into.room(head.size).first(head.size);
    into.commit(head.size);
    error = spool::run_blocking({Direction::read, file_, text, offset_ + sizeof head});
    if (error == 0 && !spool::decrypt(content_.key, head.nonce, text, head.tag, head.covered())) error = EBADMSG;
    if (error != 0) into.erase(into.size() - head.size, head.size);
  }
  if ((error == EBADMSG || error == ENODATA) && mode_ == Mode::append) {
    end_ = offset_;
    if (ftruncate(file_, end_) != 0) return failed(errno);
    return false;
  }
  if (error != 0) return failed(error);
  note = head.note;
  offset_ += sizeof head + head.size;
  bytes_ += head.size;
  return true;
}

Expected<void> Records::append(std::string_view text, const Note& note) {
  Head head{offset_, static_cast<std::uint32_t>(text.size()), note};
  spool::randomize(head.nonce);
  Buffer record;
  const auto bytes = record.room(sizeof head + text.size()).first(sizeof head + text.size());
  record.commit(sizeof head);
  record.append(text);
  head.tag = spool::encrypt(content_.key, head.nonce, bytes.subspan(sizeof head), head.covered());
  std::memcpy(bytes.data(), &head, sizeof head);
  if (const int error = spool::run_blocking({Direction::write, file_, bytes, offset_})) {
    return failed(ftruncate(file_, offset_) == 0 ? error : errno);
  }
  end_ = offset_ += bytes.size();
  bytes_ += text.size();
  return {};
}

Expected<void> Records::sync() {
  const int error = fdatasync(file_) == 0 ? sync_path(content_.path.parent_path()) : errno;
  if (error != 0) return failed(error);
  return {};
}

}  // namespace linegate::batch
