#pragma once

#include "guard/core/group.hpp"
#include "guard/core/spline.hpp"

namespace linegate::guard {

/// The most rows in one chunk. A longer one is a bad command.
inline constexpr std::size_t chunk_rows_max = 128;

/// One group's columns of a command.
struct Rows {
  const double* first;
  std::size_t count;
  std::size_t stride;
  Instant stamp;
};

/// The timing as one group's feed keeps it.
struct Cadence : Timing {
  bool stepwise;  // As `Group::takes_steps`.
};

/// Turns what a policy says, whenever it says it, into one goal for each step.
class Feed {
 public:
  /// `rows` are finite, and newer than any before.
  [[nodiscard]] Finding accept(const Cadence& timing, const Group& group, const Rows& rows, Instant now) noexcept;

  void clear() noexcept { live_ = false; }

  /// Null once commands have run out. Valid until the next call.
  [[nodiscard]] const Joints* goal(const Cadence& timing, std::size_t width, Instant now) noexcept;

 private:
  struct Row {
    Instant time;
    Joints value;
  };

  void accept_single(const Cadence& timing, const Group& group, Instant stamp, Instant now) noexcept;
  [[nodiscard]] Finding accept_chunk(const Cadence& timing, const Group& group, const Rows& rows, Instant now) noexcept;
  /// Where the queued rows would be at `time`. False if they do not reach it.
  bool planned_at(Instant time, std::size_t width, Joints& value) const noexcept;

  bool live_ = false;
  Instant expiry_{};
  Joints latest_{};  // The newest row that has come due.

  // For a policy that is slower than the control loop.
  Spline spline_;
  Joints interpolated_{};
  Duration transit_{};  // How long single commands take to arrive.
  Duration grace_{};    // How long an overdue sample is waited for.
  bool unfitted_ = false;

  // Rows of chunks, which wait in `queue_[head_, tail_)`.
  std::size_t head_ = 0;
  std::size_t tail_ = 0;
  std::array<Row, 2 * chunk_rows_max> queue_{};
};

}  // namespace linegate::guard
