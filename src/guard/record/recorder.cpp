#include "guard/record/recorder.hpp"

#include <algorithm>

#include "common/base/bytes.hpp"

namespace linegate::record {
namespace {

constexpr std::size_t history_frames_least = 256;
constexpr Duration history_time = 5s;
constexpr std::size_t aftermath_in_histories = 3;
constexpr std::size_t frames_at_rest = 16;
// Room is kept for this many rows of commands a cycle. A policy that sends more shortens the history.
constexpr std::size_t rows_a_frame_max = 32;

constexpr std::size_t padded(std::size_t bytes) { return (bytes + 7) / 8 * 8; }

std::byte* append(std::byte* at, std::span<const double> numbers) noexcept {
  if (!numbers.empty()) std::memcpy(at, numbers.data(), numbers.size_bytes());
  return at + numbers.size_bytes();
}

}  // namespace

Expected<Recorder> Recorder::create(const Setup& setup, std::size_t chunk_rows, const std::filesystem::path& file) {
  const guard::Config& config = *setup.config;
  const guard::Timing& timing = config.timing;
  const std::size_t history = std::max<std::size_t>(history_frames_least, (history_time - 1ns) / timing.period + 1);
  // Each segment begins with the guard's memory, so short ones would cost time.
  const std::size_t frames = std::max<std::size_t>(128, history / 16);
  const std::size_t before = (history - 1) / frames + 1;
  const std::size_t commands = frames * timing.period / timing.command_period + 2;
  const std::size_t rows = std::clamp(commands * chunk_rows, frames, frames * rows_a_frame_max) + chunk_rows;
  const std::size_t memory = guard::Guard{setup.config, std::vector<double>(config.outputs.size())}.memory_bytes();
  const Tape::Shape shape{.segment_bytes = padded(sizeof(Entry) + memory) +
                                           rows * config.inputs.size() * sizeof(double) +
                                           frames * (sizeof(Frame) + 3 * config.outputs.size() * sizeof(double)),
                          // And half a history more, for the time that sealing takes.
                          .segments = before * (1 + aftermath_in_histories) + before / 2 + 4,
                          .segments_before = before};
  std::string label;
  for (const auto& [name, content] : setup.attachments) label += pack(name, content);
  return Tape::create(shape, label, file).map([&](Tape&& tape) { return Recorder{std::move(tape), history, frames}; });
}

std::byte* Recorder::begin_segment(const guard::Guard& guard, std::size_t frame_bytes) noexcept {
  const std::size_t bytes = sizeof(Entry) + guard.memory_bytes();
  std::byte* const at = tape_.begin_segment() ? tape_.room(padded(bytes) + frame_bytes) : nullptr;
  if (!at) return nullptr;
  const Entry entry{continuous_ ? Entry::checkpoint : Entry::takeover, static_cast<std::uint32_t>(bytes)};
  std::memcpy(at, &entry, sizeof entry);
  guard.save({at + sizeof entry, guard.memory_bytes()});
  tape_.commit(padded(bytes));
  frames_left_ = segment_frames_;
  continuous_ = true;
  return at + padded(bytes);
}

Outcome Recorder::step(guard::Guard& guard, const Step& step) noexcept {
  const std::size_t bytes = sizeof(Frame) + step.command.values.size_bytes() + step.state.position.size_bytes() +
                            step.state.velocity.size_bytes() + guard.config().outputs.size() * sizeof(double);
  std::byte* at = frames_left_ > 0 ? tape_.room(bytes) : nullptr;
  if (!at) at = begin_segment(guard, bytes);
  // The inputs are copied first, since the state may be the guard's own last output.
  std::byte* const sent =
      at ? append(append(append(at + sizeof(Frame), step.command.values), step.state.position), step.state.velocity)
         : at;

  const Outcome outcome = take_step(guard, step);
  const guard::Result& result = outcome.result;
  if (at) {
    append(sent, result.values);
    new (at) Frame{.entry = {Entry::frame, static_cast<std::uint32_t>(bytes)},
                   .cycle = cycle_,
                   .now_ns = step.now.time_since_epoch().count(),
                   .calendar_ns = step.calendar.count(),
                   .command_ns = step.command.stamp.time_since_epoch().count(),
                   .state_ns = step.state.stamp.time_since_epoch().count(),
                   .damping = step.damping,
                   .alarm_amount = step.alarm.amount,
                   .alarm_subject = step.alarm.subject,
                   .commands = static_cast<std::uint32_t>(step.command.values.size()),
                   .positions = static_cast<std::uint16_t>(step.state.position.size()),
                   .velocities = static_cast<std::uint16_t>(step.state.velocity.size()),
                   .outputs = static_cast<std::uint16_t>(result.values.size()),
                   .joint = static_cast<std::int16_t>(result.joint),
                   .fault = step.alarm.fault,
                   .verdict = result.verdict,
                   .cause = result.cause,
                   .reset = step.reset,
                   .brakes = result.brakes};
    tape_.commit(bytes);
    --frames_left_;
  } else {
    ++lost_;
    note_takeover();
  }
  if (stopped_ || result.verdict == guard::Verdict::stop) follow_stop(guard, step, outcome);
  ++cycle_;
  return outcome;
}

void Recorder::follow_stop(const guard::Guard& guard, const Step& step, const Outcome& outcome) noexcept {
  if (outcome.was_reset) {
    finish();
    stopped_ = false;
  }
  if (outcome.result.verdict != guard::Verdict::stop) return;
  if (!std::exchange(stopped_, true) && step.alarm.fault != bus::Fault::shutdown) {
    if (tape_.open_incident(cycle_)) {
      aftermath_left_ = history_ * aftermath_in_histories;
    } else {
      ++lost_;
    }
  } else if (aftermath_left_ == 1) {
    finish();
  } else if (aftermath_left_ > 0) {
    aftermath_left_ = std::min(aftermath_left_ - 1, has_settled(guard, step.state) ? frames_at_rest : SIZE_MAX);
  }
}

void Recorder::finish() noexcept {
  if (std::exchange(aftermath_left_, 0) > 0) tape_.close_incident();
}

}  // namespace linegate::record
