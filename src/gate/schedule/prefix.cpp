#include "gate/schedule/prefix.hpp"

#include <functional>

namespace linegate::schedule {
namespace {

constexpr std::size_t sample_bytes = 32;
// There are two marks to each doubling, so a match further back than this is under about a sixteenth of the prompt.
constexpr std::size_t marks_that_matter = 8;

constexpr std::size_t offset_of(std::size_t mark) noexcept { return (mark % 2 == 0 ? 256UL : 384UL) << mark / 2; }

}  // namespace

void Prefix::take(std::string_view prompt, std::uint64_t seed) noexcept {
  for (count_ = 0; count_ < marks_.size() && offset_of(count_) <= prompt.size(); ++count_) {
    seed ^= std::hash<std::string_view>{}(prompt.substr(offset_of(count_) - sample_bytes, sample_bytes));
    seed *= 0x9E3779B97F4A7C15;
    marks_[count_] = seed ^= seed >> 32;
  }
}

ReplicaSet PrefixTable::holders(const Prefix& prefix) const noexcept {
  if (entries_.empty()) return 0;
  for (std::size_t back = 1; back <= prefix.count_ && back <= marks_that_matter; ++back) {
    const std::uint64_t mark = prefix.marks_[prefix.count_ - back];
    if (const Entry& entry = entries_[mark % entries]; entry.mark == mark && entry.holders != 0) return entry.holders;
  }
  return 0;
}

void PrefixTable::add(const Prefix& prefix, std::size_t replica) {
  for (std::size_t i = 0; i < prefix.count_; ++i) {
    if (entries_.empty()) entries_.resize(entries);
    Entry& entry = entries_[prefix.marks_[i] % entries];
    if (entry.mark != prefix.marks_[i]) entry = {prefix.marks_[i]};
    entry.holders |= bit_of(replica);
  }
}

void PrefixTable::forget(std::size_t replica) noexcept {
  for (Entry& entry : entries_) entry.holders &= ~bit_of(replica);
}

}  // namespace linegate::schedule
