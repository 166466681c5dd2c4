#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "gate/telemetry/tally.hpp"

namespace linegate::telemetry {

/// One loop's requests of one kind. Its labels never change, and it lives as long as its recorder.
class Series {
 public:
  explicit Series(const Labels& given);
  Series(const Series&) = delete;

  Labels labels;
  std::string json;  // The labels as members of an object, each after a comma.
  Tally tally;

 private:
  std::string texts_;
};

struct Record {
  const Series* series;
  Passage passage;
};

/// One loop's counters, and its queue of records for the thread that writes them out. It takes no lock, and allocates
/// only for the first request of each kind.
class Recorder {
 public:
  static constexpr std::size_t series_max = 4096;  // Later kinds are counted together, under the path "other".
  static constexpr std::size_t queue_max = 8192;   // Later records are dropped, and counted as that.

  /// Who wants each record.
  struct Readers {
    bool log = false;
    bool spans = false;
  };

  Recorder();
  ~Recorder();

  // For its loop.

  void count(const Labels& labels, const Passage& passage, Readers readers) noexcept;

  // For any thread.

  [[nodiscard]] std::span<const Series* const> series() const noexcept {
    return {listed_.data(), listed_size_.load(std::memory_order_acquire)};
  }
  Cell<std::int64_t> in_flight;
  Count lines_dropped;
  Count traces_dropped;
  /// Of the requests that each line answered.
  std::array<std::array<Count, Latencies::buckets>, 3> latencies;

  // For one other thread.

  /// Some of the oldest records, which stay until `release`.
  [[nodiscard]] std::span<const Record> waiting() const noexcept;
  void release(std::size_t records) noexcept { taken_.fetch_add(records, std::memory_order_release); }

 private:
  static constexpr std::size_t places = 2 * series_max;

  Series& find(const Labels& labels);

  std::deque<Series> owned_;
  std::array<Series*, places> table_{};
  std::array<const Series*, places> listed_{};
  std::atomic<std::size_t> listed_size_ = 0;

  Record* queue_;  // Left unwritten, so that it takes memory only as it is used.
  alignas(64) std::atomic<std::size_t> given_ = 0;
  alignas(64) std::atomic<std::size_t> taken_ = 0;
};

}  // namespace linegate::telemetry
