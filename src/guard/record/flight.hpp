#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "guard/record/mcap.hpp"
#include "guard/record/step.hpp"

#include "common/base/expected.hpp"

namespace linegate::record {

/// One recorded cycle.
struct Cycle {
  Frame frame;
  std::vector<double> command, position, velocity, sent;
  /// The guard's memory before this cycle, where the tape has it. It is a view into the tape.
  std::string_view memory;
  bool takeover = false;

  [[nodiscard]] Step step() const noexcept;
  /// The fault from outside if there was one, else the guard's own cause.
  [[nodiscard]] std::string_view cause() const noexcept;
  [[nodiscard]] std::string_view verdict() const noexcept;
};

[[nodiscard]] Expected<std::vector<Cycle>> read_tape(std::string_view tape);
[[nodiscard]] std::vector<std::string> split_lines(std::string_view text);

/// A record's contents, as views into its bytes. Reading one needs nothing of the guard that made it.
struct Flight {
  mcap::Fields incident;
  std::vector<std::string> inputs, outputs;
  std::vector<Cycle> cycles;
  int step_version = 1;  // Of the guard that made it. The first did not say.
  std::map<std::string_view, std::string_view> attachments;
};

[[nodiscard]] Expected<Flight> read_flight(std::string_view record);
/// What a record says of its incident: cause, joint, detail, time, cycle, frames.
[[nodiscard]] mcap::Fields incident_of(std::string_view record);

/// Where a replay first differs from its record, or nothing.
using Difference = std::optional<std::string>;
/// Runs the cycles again from the recorded memory, by the version of the step that made them. Fails for a later one.
[[nodiscard]] Expected<Difference> replay(const Flight& flight);

}  // namespace linegate::record
