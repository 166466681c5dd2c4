#pragma once

#include "guard/core/planned_stop.hpp"

namespace linegate::guard {

/// How an arm brakes.
struct Brakes {
  Brakes(Axes own, double lag) noexcept;

  Axes axes;
  double lag_steps;                       // How late the braking may be.
  Joints per_acceleration{}, per_jerk{};  // The reciprocals of the planned rates.
};

/// The way that an arm goes in joint space if it brakes from now on, and a little further. Its acceleration first
/// swings round at full jerk until it opposes the velocity; from there the way is straight. Units are those of a
/// period.
class StopPath {
 public:
  /// Borrows both.
  StopPath(const Brakes& brakes, const Motion& motion) noexcept;

  /// Writes the positions that cut the way into about equal pieces. The first, which is its start, is left alone.
  void cut(std::span<Joints> positions) const noexcept;

  /// A bound on how far a joint goes.
  [[nodiscard]] double way(std::size_t joint) const noexcept;
  /// About how far one step can move any point of the path, at most.
  [[nodiscard]] double leeway(std::size_t joint) const noexcept;
  /// How long the way would take without braking.
  [[nodiscard]] double steps() const noexcept { return steps_; }

 private:
  Axes axes_;
  const Motion& motion_;
  Joints course_;           // The straight part's direction: the velocity once the present acceleration has faded.
  double swing_steps_ = 0;  // How long the acceleration takes to swing round.
  double braking_ = 0;      // It is then `-braking_ * course_`.
  double straight_ = 0;     // The straight part's length, in multiples of `course_`.
  double steps_ = 0;
};

/// As `StopPath::cut`, for what is left of a planned stop once `steps_taken` have brought the arm to `from`.
void cut_rest(std::span<const JointStop> joints, double steps_taken, const Joints& from,
              std::span<Joints> positions) noexcept;

}  // namespace linegate::guard
