#pragma once

#include "guard/core/backstop.hpp"
#include "guard/core/cell.hpp"
#include "guard/core/stop_path.hpp"

namespace linegate::guard {

/// The most pieces that the way to a stop is cut into. The faster the arm, the more.
inline constexpr std::size_t pieces_max = 7;

using BodyWays = std::array<Quad, joints_max>;
/// For each number of bodies that are left out, counting from the base: a sum over the others.
using BodySums = std::array<Quad, joints_max + 1>;

/// Gaps are known only at the poses of a sweep, and between two of them a gap can sag. If every point of a part moves
/// by at most `stride` relative to a convex thing, with a second derivative of at most `bend`, then its `distance` has
/// a second derivative of at most the sum below, and lies at most an eighth of that under its chord.
inline Quad sag_of(Quad stride, Quad bend, Quad distance) noexcept { return (stride * stride / distance + bend) / 8; }

/// Where an arm's capsules go if it brakes from now on: poses along the way, and bounds on what lies between.
class Sweep {
 public:
  /// Four parts.
  struct Block {
    std::array<Segment<Quad>, pieces_max + 1> axes;  // At each pose.
    Quad radius;
    Triple<Quad> least, most;  // A box around all that the capsule sweeps.
    Quad chord;                // The furthest that a point of an axis goes in one piece, in the world.
    BodySums travel;           // A bound on the same, as seen from a body,
    BodySums bend;             // and on its second derivative.
  };

  /// Borrows both.
  Sweep(const Figure& figure, const ArmConfig& arm);

  /// The way is the stop that is `kept`, or else the `StopPath`. It depends on nothing else, and to repeat it is cheap.
  void trace(const Motion& motion, const Backstop::Memory* kept) noexcept;

  /// In double precision, which few poses are needed in.
  [[nodiscard]] const Placement& placement(std::size_t pose) noexcept;

  /// How far each body goes when each joint goes as far as `ways` says.
  void spread(const Joints& ways, BodyWays& bodies) const noexcept;
  /// How far that can take each part of a block.
  void sum_levers(std::size_t block, const BodyWays& ways, BodySums& sums) const noexcept;

  const Figure& figure;
  Brakes brakes;

  Motion motion{};
  std::size_t pieces = 0;
  double steps = 0;  // As `StopPath::steps`,
  Joints leeway{};   // and `StopPath::leeway`.
  std::array<Joints, pieces_max + 1> positions{};
  std::vector<Block> blocks;

 private:
  void place_four(std::size_t first_pose) noexcept;
  void bound(std::size_t block, const BodyWays& strides) noexcept;

  Backstop::Memory kept_{};

  // The model, ready for four poses at once.
  std::vector<Frames> joints_;
  std::vector<Segment<Quad>> parts_;

  std::array<Placement, pieces_max + 1> placements_{};
  unsigned placed_ = 0;  // A bit for each.
};

}  // namespace linegate::guard
