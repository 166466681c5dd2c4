#include "guard/record/flight.hpp"

#include <algorithm>
#include <charconv>

#include "common/base/bytes.hpp"
#include "guard/core/feed.hpp"
#include "guard/core/step_version.hpp"
#include "guard/record/setup.hpp"

namespace linegate::record {
namespace {

std::vector<double> take_numbers(Unpacker& in, std::size_t count) {
  const std::string_view bytes = in.bytes(count * sizeof(double));
  std::vector<double> numbers(bytes.size() / sizeof(double));
  std::ranges::copy(bytes, reinterpret_cast<char*>(numbers.data()));
  return numbers;
}

std::string_view name_among(const auto& names, auto value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

bool same(const Cycle& cycle, const guard::Result& result) {
  const auto bits = [](double number) { return std::bit_cast<std::uint64_t>(number); };
  const Frame& frame = cycle.frame;
  return result.verdict == frame.verdict && result.cause == frame.cause && result.joint == frame.joint &&
         result.brakes == (frame.brakes != 0) && std::ranges::equal(result.values, cycle.sent, {}, bits, bits);
}

/// The earliest records have a number less for each joint in the spline, with which the memory's last feed begins after
/// its first row. That is made up for where the spline is not used.
std::string memory_for(const guard::Guard& guard, std::string_view recorded) {
  constexpr std::size_t row = sizeof(guard::Joints);
  std::string memory{recorded};
  const guard::Timing& timing = guard.config().timing;
  if (memory.size() + row == guard.memory_bytes() && timing.command_period == timing.period) {
    memory.insert(guard.memory_bytes() - sizeof(guard::Feed) + 2 * row, row, '\0');
  }
  return memory;
}

}  // namespace

Step Cycle::step() const noexcept {
  return {.command = {command, Instant{Duration{frame.command_ns}}},
          .state = {position, velocity, Instant{Duration{frame.state_ns}}},
          .now = Instant{Duration{frame.now_ns}},
          .calendar = Duration{frame.calendar_ns},
          .alarm = {frame.fault, frame.alarm_subject, frame.alarm_amount},
          .damping = frame.damping,
          .reset = frame.reset != 0};
}

std::string_view Cycle::cause() const noexcept {
  const bool outside = frame.cause == guard::Cause::requested && frame.fault != bus::Fault::none;
  return outside ? bus::name_of(frame.fault) : name_among(guard::cause_names, frame.cause);
}

std::string_view Cycle::verdict() const noexcept { return name_among(guard::verdict_names, frame.verdict); }

Expected<std::vector<Cycle>> read_tape(std::string_view tape) {
  std::vector<Cycle> cycles;
  Cycle next{};
  for (Unpacker in{tape}; in.more();) {
    const auto entry = Unpacker{in}.take<Entry>();
    Unpacker body{in.bytes(entry.bytes)};
    in.bytes(-entry.bytes % 8);
    if (entry.kind == Entry::frame) {
      next.frame = body.take<Frame>();
      next.command = take_numbers(body, next.frame.commands);
      next.position = take_numbers(body, next.frame.positions);
      next.velocity = take_numbers(body, next.frame.velocities);
      next.sent = take_numbers(body, next.frame.outputs);
      cycles.push_back(std::exchange(next, {}));
    } else {
      next.takeover |= body.take<Entry>().kind == Entry::takeover;
      next.memory = body.bytes(entry.bytes - sizeof entry);
    }
    if (!in.good() || !body.good()) return failure("its tape is damaged");
  }
  return cycles;
}

std::vector<std::string> split_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
    lines.emplace_back(text.substr(0, end));
  }
  return lines;
}

mcap::Fields incident_of(std::string_view record) {
  mcap::Contents contents = mcap::read(record);
  mcap::Fields fields;
  for (const auto& [key, value] : contents.metadata["linegate.incident"]) fields.emplace(key, value);
  return fields;
}

Expected<Flight> read_flight(std::string_view record) {
  Flight flight{.incident = incident_of(record), .attachments = mcap::read(record).attachments};
  if (flight.incident["format"] != "1") return failure("is in a newer format than this program reads; update it");
  flight.inputs = split_lines(flight.attachments["inputs.txt"]);
  flight.outputs = split_lines(flight.attachments["outputs.txt"]);
  if (const std::string_view text = flight.attachments["step.txt"]; !text.empty()) {
    std::from_chars(text.data(), text.data() + text.size(), flight.step_version);
  }
  Expected<std::vector<Cycle>> cycles = read_tape(flight.attachments["tape.bin"]);
  if (!cycles) return unexpected(cycles.error());
  if (cycles->empty()) return failure("holds no cycle");
  flight.cycles = std::move(*cycles);
  return flight;
}

Expected<Difference> replay(const Flight& flight) {
  if (flight.step_version > guard::step_version) {
    return failure("was made by version {} of the guard's step, and this program has version {}; update it",
                   flight.step_version, guard::step_version);
  }
  const auto config = reload_config(flight.attachments);
  if (!config) return unexpected(config.error());
  guard::Guard guard{std::make_shared<const guard::Config>(guard::as_of_step_version(**config, flight.step_version)),
                     std::vector<double>((*config)->outputs.size())};
  for (const Cycle& cycle : flight.cycles) {
    // Later checkpoints are left unused, so that one error cannot hide another.
    if (&cycle == &flight.cycles.front() || cycle.takeover) {
      const std::string memory = memory_for(guard, cycle.memory);
      if (memory.size() != guard.memory_bytes()) return failure("its guard's memory does not suit its configuration");
      guard.restore(std::as_bytes(std::span{memory}));
    }
    const guard::Result result = take_step(guard, cycle.step()).result;
    if (same(cycle, result)) continue;
    return fmt::format("cycle {} was recorded as {} ({}), and replays as {} ({}){}", cycle.frame.cycle, cycle.verdict(),
                       cycle.cause(), name_of(result.verdict), name_of(result.cause),
                       std::ranges::equal(result.values, cycle.sent) ? "" : " with another command");
  }
  return std::nullopt;
}

}  // namespace linegate::record
