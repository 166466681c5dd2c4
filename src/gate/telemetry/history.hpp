#pragma once

#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <unordered_map>

#include "gate/telemetry/recorder.hpp"

namespace linegate::telemetry {

/// The last day of requests that took a prompt, for the dashboard. It is only in memory. Any thread may call.
class History {
 public:
  struct Range {
    std::string_view name;
    Duration step;
    std::size_t steps;
  };
  static constexpr std::array<Range, 3> ranges{{{"5m", 2s, 150}, {"1h", 30s, 120}, {"24h", 10min, 144}}};

  /// Requests at backends, and in their queues.
  struct Load {
    std::size_t running = 0;
    std::size_t waiting = 0;
  };

  explicit History(Instant start) noexcept;

  /// Call it about once a second.
  void sample(const std::list<Recorder>& recorders, Load load, Instant now);

  /// `points`, `totals` and `paths`, as members of a JSON object. `range` is an index into `ranges`.
  [[nodiscard]] std::string json(std::size_t range, Duration wall_offset) const;

 private:
  /// A few sums, then each line's latencies, then a count for each path.
  using Figures = std::vector<double>;

  /// One way through the gate.
  struct Path {
    std::string json;     // Its labels, as members.
    std::size_t outcome;  // A line, or a way to fail.
  };
  struct Step {
    Instant end;
    Duration length;
    Load load;                                          // The most that was seen.
    std::vector<std::pair<std::size_t, double>> gains;  // The figures that grew.
  };
  struct Tier {
    std::deque<Step> steps;
    Instant open_since;
    Figures open_from;
    Load open_load;
  };

  [[nodiscard]] std::size_t path_of(const Series& series);
  [[nodiscard]] Step open_step(const Tier& tier) const;
  [[nodiscard]] std::string members_of(const Figures& figures, Duration length) const;

  mutable std::mutex mutex_;
  std::vector<Path> paths_;
  std::map<std::string, std::size_t> path_by_json_;
  std::unordered_map<const Series*, std::size_t> path_by_series_;
  Instant sampled_;
  Figures latest_;
  std::array<Tier, ranges.size()> tiers_;
};

}  // namespace linegate::telemetry
