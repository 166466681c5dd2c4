#include "gate/batch/records.hpp"

#include <cstddef>
#include <cstring>

#include "gate/batch/shelf.hpp"
#include "gate/store/failure.hpp"

namespace linegate::batch {
namespace {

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

Expected<std::unique_ptr<Records>> Records::open(const Content& content, Mode mode) {
  return store::attempt([&] { return std::unique_ptr<Records>{new Records{content, mode}}; });
}

Records::Records(Content content, Mode mode)
    : medium_(content.shelf->open(content, mode)),
      content_(std::move(content)),
      mode_(mode),
      offset_(version_line.size()),
      end_(medium_->size()) {
  std::string line{version_line};
  if (mode_ == Mode::append && end_ < offset_) {
    if (end_ > 0) medium_->truncate(0);
    medium_->write(0, line);
    end_ = offset_;
  } else if (!medium_->read(0, line)) {
    throw store::Failure{"{}: it is missing or cut short", content_.path.string()};
  }
  if (line != version_line) throw store::Failure{"{}: this version cannot read its format", content_.path.string()};
}

Records::~Records() = default;

Expected<bool> Records::next(Buffer& into, Note& note) {
  if (offset_ == end_) return false;
  const std::size_t had = into.size();
  const auto read = store::attempt([&] {
    Head head;
    if (medium_->read(offset_, head.bytes()) && head.offset == offset_ && offset_ + sizeof head + head.size <= end_) {
      const auto text = into.room(head.size).first(head.size);
      into.commit(head.size);
      if (medium_->read(offset_ + sizeof head, text) &&
          spool::decrypt(content_.key, head.nonce, text, head.tag, head.covered())) {
        note = head.note;
        offset_ += sizeof head + head.size;
        bytes_ += head.size;
        return true;
      }
    }
    if (mode_ == Mode::read) throw store::Failure{"{}: it is damaged", content_.path.string()};
    medium_->truncate(end_ = offset_);
    return false;
  });
  if (!read.value_or(false) && into.size() > had) into.erase(had, into.size() - had);
  return read;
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
  if (auto written = store::attempt([&] { medium_->write(offset_, record.view()); }); !written) {
    return store::attempt([&] { medium_->truncate(offset_); }).and_then([&] { return written; });
  }
  end_ = offset_ += bytes.size();
  bytes_ += text.size();
  return {};
}

Expected<void> Records::sync() {
  return store::attempt([&] { medium_->sync(); });
}

}  // namespace linegate::batch
