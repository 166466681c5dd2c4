#pragma once

#include <list>

#include "gate/telemetry/access_log.hpp"
#include "gate/telemetry/exporter.hpp"
#include "gate/telemetry/history.hpp"

namespace linegate::telemetry {

/// Every loop's recorder, and the thread that takes their records to the log, the exporter and the list of recent
/// requests. Any thread may call.
class Telemetry {
 public:
  static constexpr std::size_t recent_max = 200;

  /// Told, now and then, that lines or spans are being lost.
  using Log = std::function<void(std::string_view)>;

  explicit Telemetry(Log log);
  /// Writes out what is waiting. The loops have stopped, and the tenants are still there.
  ~Telemetry();

  /// Call it before any loop starts.
  [[nodiscard]] Recorder& add_recorder();
  [[nodiscard]] const std::list<Recorder>& recorders() const noexcept { return recorders_; }

  /// Opening comes apart from `use`, so that a reload can fail with nothing changed.
  struct Outputs {
    std::optional<AccessLog> access_log;
    std::optional<Collector> collector;
  };
  [[nodiscard]] static Expected<Outputs> open(const Settings& settings);
  void use(Outputs outputs);

  /// The latest requests that took a prompt or were refused, newest first, as a JSON array of the log's objects.
  [[nodiscard]] std::string recent() const;

  [[nodiscard]] std::uint64_t in_flight() const noexcept;

  struct Deliveries {
    std::uint64_t lines_written = 0;
    std::uint64_t lines_dropped = 0;
    std::uint64_t traces_exported = 0;
    std::uint64_t traces_dropped = 0;
  };
  [[nodiscard]] Deliveries deliveries() const;

  const WallTime started = std::chrono::system_clock::now();
  History history{std::chrono::steady_clock::now()};

 private:
  /// What one output has lost outside the loops.
  struct Losses {
    std::atomic<std::uint64_t> count = 0;
    std::atomic<Instant> logged;
  };

  void drain();
  void write_lines(std::span<const Record> records, Scribe& scribe);
  void remember(std::span<const Record> records);
  void lose(Losses& losses, std::size_t count, std::string_view what, std::string_view why);

  Log log_;
  std::list<Recorder> recorders_;
  Count lines_written_;
  Losses lines_lost_;
  Losses traces_lost_;
  Exporter exporter_;

  mutable std::mutex recent_mutex_;
  std::deque<Record> recent_;

  std::mutex drain_mutex_;  // Held while the disk is waited for.
  std::optional<AccessLog> access_log_;
  fmt::memory_buffer lines_;
  std::jthread thread_;
};

}  // namespace linegate::telemetry
