#pragma once

#include "guard/core/sweep.hpp"

namespace linegate::guard {

/// One part that comes near one other thing somewhere on its way to a stop.
struct Near {
  const Batch* batch;
  std::uint8_t part;
  std::uint8_t other_pose;  // Another arm may be anywhere on its own way, so each of its poses is a thing by itself.
  std::uint8_t nearest;     // The pose after the first at which they are nearest.
  bool tight;               // Whether the gap is about as narrow as the margin already.
  float sag;                // Between two poses the gap may be this much less than their mean.
  float other_sag;          // The same, for the other arm's motion.
  float gap;                // The least of `gaps`.
  std::array<float, pieces_max + 1> gaps;  // At each pose after the first, less what it may need for the sag.
};

/// The first pass over all of an arm's pairs, four at a time.
class Nearby {
 public:
  /// Takes all the memory that it will use.
  explicit Nearby(const Figure& figure);

  /// Finds every pair of `sweeps[arm]` that would come within twice the margin if each joint's path were moved by up
  /// to its `leeway`.
  void find(std::span<const Sweep> sweeps, std::size_t arm, const Joints& leeway) noexcept;

  [[nodiscard]] std::span<const Near> found() const noexcept { return {found_.data(), count_}; }

 private:
  /// What turns the distance between two axes, or an axis and a solid, into a `Near`.
  struct Terms {
    Quad radii, sag, other_sag;
    Quad reach;   // Distances above this are of no interest.
    Quad stride;  // The most that the distance changes from one pose to the next.
  };

  void check_solid(const Sweep& own, const Batch& batch) noexcept;
  void check_part(const Sweep& own, const Sweep& other, const Batch& batch) noexcept;
  [[nodiscard]] Terms terms_of(const Sweep& own, const Batch& batch, Quad other_radius, Quad stride,
                               bool flat) const noexcept;
  /// Returns a bound on how far all four stay beyond their reach.
  template <class Distance>
  float scan(const Sweep& own, const Batch& batch, std::size_t other_pose, const Terms& terms,
             const Distance& distance_at) noexcept;

  /// An obstacle, ready for four parts at once.
  struct Shape {
    Frames own_from_world;
    Triple<Quad> half, least, most;
  };

  /// How far four parts are looked out from.
  struct Range {
    BodySums leeway;
    Triple<Quad> least, most;

    [[nodiscard]] bool meets(const Batch& batch, const Triple<Quad>& other_least,
                             const Triple<Quad>& other_most) const noexcept;
  };

  std::vector<Shape> shapes_;
  std::vector<Range> ranges_;
  std::vector<Near> found_;
  std::size_t count_ = 0;
};

}  // namespace linegate::guard
