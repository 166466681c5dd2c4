#pragma once

#include <string>

#include "guard/loop/supervisor.hpp"
#include "guard/triage/advice.hpp"

namespace linegate::control {

/// What the control thread shows of itself. Its vectors keep their sizes, so a copy over it allocates nothing.
struct Pulse {
  struct Message {
    bool heard = false;
    std::uint64_t good = 0, bad = 0;
    Duration age{}, clock_offset{};
    double clock_drift_ppm = 0;
  };

  explicit Pulse(const Config& config) : sent(config.guard().outputs.size()), messages(config.buses.messages.size()) {}

  bool started = false;
  bool at_rest = true;
  guard::Verdict verdict = guard::Verdict::pass;
  guard::Cause cause = guard::Cause::none;
  std::optional<Stop> stop;
  Stop last_incident;
  bus::Alarm standing;
  double damping = 1;
  std::array<std::uint64_t, guard::verdict_names.size()> verdicts{};
  std::array<std::uint64_t, guard::cause_names.size()> limited_for{};
  std::uint64_t incidents = 0, late_cycles = 0, lost_frames = 0, resets_answered = 0;
  Reset reset = Reset::not_stopped;
  Duration work_total{}, work_max{}, lateness_max{};
  std::vector<double> sent;
  std::vector<Message> messages;
};

/// A running guard, for people and programs.
struct Status {
  explicit Status(const Config& config) : pulse(config) {}

  Pulse pulse;
  bool real_time = false, memory_locked = false, standing_in = false;
  std::uint64_t memory_bytes = 0, records = 0, advice_refused = 0;
  std::optional<triage::Advice> advice;
};

[[nodiscard]] std::string_view cause_of(const Stop& stop) noexcept;
[[nodiscard]] std::string subject_of(const Stop& stop, const Config& config);
/// What the guard is doing and why, in one line.
[[nodiscard]] std::string headline(const Status& status, const Config& config);
[[nodiscard]] std::string sentence(const triage::Advice& advice);

[[nodiscard]] std::string as_json(const Status& status, const Config& config);
[[nodiscard]] std::string as_metrics(const Status& status, const Config& config);
/// At most `rows` lines of at most `columns` ASCII characters, the most important first.
[[nodiscard]] std::vector<std::string> as_screen(const Status& status, const Config& config,
                                                 const std::vector<std::string>& news, std::size_t rows,
                                                 std::size_t columns);

}  // namespace linegate::control
