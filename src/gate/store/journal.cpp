#include "gate/store/journal.hpp"

#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "gate/store/failure.hpp"

namespace linegate::store {
namespace {

constexpr std::size_t damage_max = 100;

struct Header {
  std::array<char, 24> format{"linegate journal 1"};
  Link previous;
};
static_assert(sizeof(Header) == Segment::header_bytes && sizeof(Entry) == 176);

std::string name_of(std::uint64_t first) { return fmt::format("{:020}.journal", first); }

}  // namespace

std::optional<Link> Segment::read_header() const {
  Header header{.format{}};
  const auto got = File{path, O_RDONLY}.read(0, std::as_writable_bytes(std::span{&header, 1}));
  if (got < sizeof header || header.format != Header{}.format || header.previous.sequence + 1 != first) return {};
  return header.previous;
}

void Segment::read(std::uint64_t from, const std::function<bool(std::uint64_t, const Entry&)>& visit) const {
  const File file{path, O_RDONLY};
  std::vector<Entry> block(512);
  for (auto sequence = std::max(from, first); sequence < end();) {
    const auto got = file.read(offset_of(sequence), std::as_writable_bytes(std::span{block})) / sizeof(Entry);
    if (got == 0) return;
    for (const Entry& entry : std::span{block}.first(std::min(got, end() - sequence))) {
      if (!visit(sequence++, entry)) return;
    }
  }
}

std::vector<Segment> list_segments(const std::filesystem::path& folder) {
  std::vector<Segment> segments;
  for (const auto& file : std::filesystem::directory_iterator{folder}) {
    const auto name = file.path().filename().string();
    std::uint64_t first = 0;
    std::from_chars(name.data(), name.data() + name.size(), first);
    if (first > 0 && name == name_of(first)) segments.push_back({file.path(), first, file.file_size()});
  }
  std::ranges::sort(segments, {}, &Segment::first);
  return segments;
}

bool follows(const Entry& entry, const Link& previous) noexcept {
  return entry.charge.sequence == previous.sequence + 1 &&
         entry.hash == seal::link(previous.hash, bytes_of(entry.charge));
}

void JournalWriter::start_segment() {
  auto folder = std::make_shared<const File>(folder_, O_RDONLY | O_DIRECTORY);
  auto segment = std::make_shared<const File>(folder_ / name_of(head_.sequence + 1), O_WRONLY | O_CREAT | O_TRUNC);
  segment->write(0, bytes_of(Header{.previous = head_}));
  segment_ = std::move(segment);
  offset_ = Segment::header_bytes;
  unsynced_.push_back(std::move(folder));
}

void JournalWriter::append(std::span<Entry> entries, std::uint64_t segment_bytes) {
  if (!segment_ || offset_ >= segment_bytes) start_segment();
  Link head = head_;
  for (Entry& entry : entries) {
    entry.hash = seal::link(head.hash, bytes_of(entry.charge));
    head = {entry.charge.sequence, entry.hash};
  }
  try {
    segment_->write(offset_, std::as_bytes(entries));
  } catch (const Failure&) {
    segment_->truncate(offset_);
    throw;
  }
  offset_ += entries.size_bytes();
  head_ = head;
  if (!std::ranges::contains(unsynced_, segment_)) unsynced_.push_back(segment_);
}

std::vector<std::shared_ptr<const File>> JournalWriter::take_unsynced() noexcept {
  return std::exchange(unsynced_, {});
}

Verdict verify_journal(const std::filesystem::path& folder, std::uint64_t first_kept, const Link& folded,
                       std::uint64_t synced) {
  const auto segments = list_segments(folder);
  Verdict verdict{.first = segments.empty() ? first_kept : std::min(first_kept, segments.front().first)};
  Link& head = verdict.head;
  head.sequence = verdict.first - 1;
  bool hash_is_known = head.sequence == 0;
  // A changed hash also breaks the next link, unless that is checked against what the hash should have been.
  Link mended;
  const auto report = [&](const std::filesystem::path& path, const std::string& what) {
    if (verdict.damage.size() < damage_max) verdict.damage.push_back(fmt::format("{}: {}", path.string(), what));
  };
  const auto report_gap = [&](std::uint64_t until) {
    report(folder, fmt::format("charges {} to {} are missing", head.sequence + 1, until));
  };

  for (const Segment& segment : segments) {
    if (segment.end() == segment.first && segment.first > synced) continue;
    if (segment.first != head.sequence + 1) {
      if (segment.first > head.sequence) report_gap(segment.first - 1);
      if (segment.first <= head.sequence) report(segment.path, "repeats charges of the file before it");
      hash_is_known = false;
    }
    const auto previous = segment.read_header();
    if (!previous || (hash_is_known && *previous != head && *previous != mended))
      report(segment.path, "the header, bytes 0 to 63, is damaged");
    if (!hash_is_known && previous) head = *previous;

    segment.read(segment.first, [&](std::uint64_t sequence, const Entry& entry) {
      if (!follows(entry, head) && !follows(entry, mended)) {
        report(segment.path, fmt::format("charge {}, bytes {} to {}, does not match its hash", sequence,
                                         segment.offset_of(sequence), segment.offset_of(sequence + 1) - 1));
        mended = {sequence, seal::link(head.hash, bytes_of(entry.charge))};
      } else if (sequence == folded.sequence && entry.hash != folded.hash) {
        report(segment.path, fmt::format("the chain up to charge {} is not the one that was totalled", sequence));
      }
      head = {sequence, entry.hash};
      return true;
    });
    hash_is_known = true;
    if (segment.bytes != segment.offset_of(segment.end()) && &segment != &segments.back()) {
      report(segment.path, fmt::format("has stray bytes from byte {} on", segment.offset_of(segment.end())));
    }
  }
  if (head.sequence < std::max(synced, folded.sequence)) report_gap(std::max(synced, folded.sequence));
  return verdict;
}

}  // namespace linegate::store
