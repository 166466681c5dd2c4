#pragma once

#include <functional>

#include "guard/record/setup.hpp"
#include "guard/record/step.hpp"
#include "guard/record/tape.hpp"
#include "guard/record/vault.hpp"

namespace linegate::record {

/// Steps a guard and keeps the last 256 cycles, or five seconds if that is more. A latched stop is an incident:
/// those cycles, and the stop until it comes to rest, then wait on the tape for `seal_oldest`.
class Recorder {
 public:
  /// `chunk_rows` is the most that one command can have. With a `file`, the tape outlives the process.
  [[nodiscard]] static Expected<Recorder> create(const Setup& setup, std::size_t chunk_rows,
                                                 const std::filesystem::path& file = {});

  /// Like the step itself, it neither allocates, locks nor makes a system call.
  Outcome step(guard::Guard& guard, const Step& step) noexcept;
  /// The guard's memory was changed by cycles that this did not see.
  void note_takeover() noexcept { frames_left_ = 0, continuous_ = false; }
  /// Ends an incident that is still open.
  void finish() noexcept;

  /// Cycles and incidents that found the tape full of incidents not yet sealed.
  [[nodiscard]] std::uint64_t lost() const noexcept { return lost_; }
  [[nodiscard]] Tape& tape() noexcept { return tape_; }

 private:
  Recorder(Tape tape, std::size_t history, std::size_t segment_frames)
      : tape_(std::move(tape)), history_(history), segment_frames_(segment_frames) {}
  std::byte* begin_segment(const guard::Guard& guard, std::size_t frame_bytes) noexcept;
  void follow_stop(const guard::Guard& guard, const Step& step, const Outcome& outcome) noexcept;

  Tape tape_;
  std::size_t history_, segment_frames_;
  std::size_t frames_left_ = 0;
  std::size_t aftermath_left_ = 0;  // Above zero while an incident is open.
  std::uint64_t cycle_ = 0, lost_ = 0;
  bool continuous_ = true, stopped_ = false;
};

using Describe = std::function<std::string(const bus::Alarm&)>;

/// Writes the oldest incident that waits, if any, as a sealed record. After a failure it still waits.
/// It may run beside the control thread.
[[nodiscard]] Expected<std::optional<std::filesystem::path>> seal_oldest(Tape& tape, const Vault& vault,
                                                                         const Describe& describe = {});

}  // namespace linegate::record
