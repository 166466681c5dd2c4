#pragma once

#include <span>

#include "fabric/classify/weights.hpp"

namespace linegate::classify {

/// How a tier ranks the classes for one excerpt.
struct Verdict {
  std::uint32_t best = 0;
  /// How far its vote is ahead of the next.
  Fixed margin = 0;
  /// Its cosine with the centre of its class, and among narrow classes a little for a wide margin.
  Fixed likeness = 0;
};

/// The votes of the classes for one excerpt. A class's own examples score about 2, and others 0 or less.
class Ballot {
 public:
  /// The fast tier's votes. Both arguments must outlive the ballot.
  Ballot(const PackData& pack, const Reading& reading) noexcept;
  /// Makes them the second tier's: a blend of both heads, which is right more often than either.
  void add(std::span<const float> embedding) noexcept;

  [[nodiscard]] std::span<const Fixed> votes() const noexcept { return votes_.all(); }
  [[nodiscard]] Fixed likeness(std::size_t of_class) const noexcept;
  [[nodiscard]] Verdict verdict() const noexcept;

 private:
  const PackData& pack_;
  const Reading& reading_;
  std::span<const float> embedding_;
  Scratch<Fixed, labels_max + 1> votes_;
};

/// The chance of being right, at a margin of `ratio` times a `Scale`'s good one.
[[nodiscard]] float chance_at(float ratio) noexcept;

}  // namespace linegate::classify
