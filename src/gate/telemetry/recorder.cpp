#include "gate/telemetry/recorder.hpp"

#include <fmt/format.h>

#include "fabric/dialect/json_text.hpp"

namespace linegate::telemetry {
namespace {

// With no log and no spans, records serve only the list of recent requests, for which a few at a time will do.
constexpr std::size_t glimpse_max = 64;

constexpr std::array<std::pair<std::string_view, std::string_view Labels::*>, 11> members{{
    {"method", &Labels::method},
    {"path", &Labels::path},
    {"error", &Labels::error},
    {"operation", &Labels::operation},
    {"line", &Labels::line},
    {"route", &Labels::route},
    {"backend", &Labels::backend},
    {"provider", &Labels::provider},
    {"model", &Labels::model},
    {"reason", &Labels::reason},
    {"detour", &Labels::detour},
}};

/// Constants differ mostly in length, which is cheaper to read than their text.
std::size_t hash_of(const Labels& labels) noexcept {
  const std::hash<std::string_view> hash;
  std::size_t mixed = hash(labels.route) * 31 + hash(labels.backend);
  for (const auto text : {labels.path, labels.reason, labels.detour, labels.error}) mixed = mixed * 31 + text.size();
  return (mixed * 31 + labels.status) * 0x9E3779B97F4A7C15 >> 32;
}

}  // namespace

Series::Series(const Labels& given) : labels(given), json(fmt::format(R"(,"status":{})", given.status)) {
  for (const auto& [name, member] : members) texts_ += given.*member;
  std::string_view rest = texts_;
  for (const auto& [name, member] : members) {
    labels.*member = rest.substr(0, (given.*member).size());
    rest.remove_prefix((given.*member).size());
    if (!(given.*member).empty()) json += fmt::format(R"(,"{}":{})", name, dialect::quoted(given.*member));
  }
}

Recorder::Recorder() : queue_(std::allocator<Record>{}.allocate(queue_max)) {}
Recorder::~Recorder() { std::allocator<Record>{}.deallocate(queue_, queue_max); }

Series& Recorder::find(const Labels& labels) {
  std::size_t place = hash_of(labels) % places;
  for (; table_[place]; place = (place + 1) % places) {
    if (table_[place]->labels == labels) return *table_[place];
  }
  const Labels rest{
      .path = "other", .operation = labels.operation, .line = labels.line, .error = labels.error, .status = 0};
  if (owned_.size() >= series_max && labels != rest) return find(rest);
  Series& made = owned_.emplace_back(labels);
  table_[place] = &made;
  listed_[owned_.size() - 1] = &made;
  listed_size_.store(owned_.size(), std::memory_order_release);
  return made;
}

void Recorder::count(const Labels& labels, const Passage& passage, Readers readers) noexcept {
  Series& series = find(labels);
  series.tally.add(passage, labels.error.empty());
  if (labels.error.empty() && !labels.line.empty() && !labels.operation.empty() && !passage.batch) {
    latencies[labels.line.front() - 'A'][Latencies::bucket_of(passage.ended - passage.began)] += 1;
  }

  const std::size_t given = given_.load(std::memory_order_relaxed);
  if (given - taken_.load(std::memory_order_acquire) >= (readers.log || readers.spans ? queue_max : glimpse_max)) {
    lines_dropped += readers.log;
    traces_dropped += readers.spans;
    return;
  }
  std::construct_at(queue_ + given % queue_max, &series, passage);
  given_.store(given + 1, std::memory_order_release);
}

std::span<const Record> Recorder::waiting() const noexcept {
  const std::size_t taken = taken_.load(std::memory_order_relaxed);
  const std::size_t first = taken % queue_max;
  return {queue_ + first, std::min(given_.load(std::memory_order_acquire) - taken, queue_max - first)};
}

}  // namespace linegate::telemetry
