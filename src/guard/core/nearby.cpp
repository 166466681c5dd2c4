// Gaps are known only at the poses of a sweep. Between two of them a gap can sag, but not by much: if every point of a
// part moves by at most d relative to the other thing, with a second derivative of at most c, then a distance r from a
// convex thing has a second derivative of at most d * d / r + c, and so lies at most an eighth of that below its chord.

#include "guard/core/nearby.hpp"

namespace linegate::guard {
namespace {

// What single precision can be out by.
constexpr float rounding = 3e-4F;

Quad sag_of(Quad stride, Quad bend, Quad distance) noexcept { return (stride * stride / distance + bend) / 8; }

Triple<Quad> lane_of(const Triple<Quad>& t, std::size_t lane) noexcept {
  constexpr Quad ones{1, 1, 1, 1};
  return {ones * t.x[lane], ones * t.y[lane], ones * t.z[lane]};
}

/// Whether each of the block's boxes is further than `reach` from the box given.
bool apart(const Sweep::Block& block, const Triple<Quad>& least, const Triple<Quad>& most, Quad reach) noexcept {
  const Triple<Quad> offset = greater(greater(block.least - most, least - block.most), Triple<Quad>{});
  return least_of(root(dot(offset, offset)) - reach) > 0;
}

}  // namespace

Nearby::Nearby(const Figure& figure) : leeways_(figure.levers.size()) {
  std::size_t most = 0;
  for (const Batch& batch : figure.batches) most += lanes * (batch.cause == Cause::other_arm ? pieces_max + 1 : 1);
  found_.resize(most);
  for (const Obstacle& obstacle : figure.obstacles) {
    const auto& [frame, half, is_box] = obstacle.solid;
    const auto [rows, centre] = inverse(frame);
    const auto size = [](const Vec3& v) { return Vec3{std::abs(v.x), std::abs(v.y), std::abs(v.z)}; };
    const Vec3 extent = size(rows.x) * half.x + size(rows.y) * half.y + size(rows.z) * half.z;
    shapes_.push_back({all(rows.x), all(rows.y), all(rows.z), all(frame.origin), all(half), all(centre - extent),
                       all(centre + extent)});
  }
}

void Nearby::find(std::span<const Sweep> sweeps, std::size_t arm, const Joints& leeway) noexcept {
  const Sweep& own = sweeps[arm];
  count_ = 0;
  for (std::size_t block = 0; block < leeways_.size(); ++block) own.sum_levers(block, leeway, leeways_[block]);
  for (const Batch& batch : own.figure.batches) {
    batch.cause == Cause::keep_out ? check_solid(own, batch) : check_part(own, sweeps[batch.arm], batch);
  }
}

inline Nearby::Terms Nearby::terms_of(const Sweep& own, const Batch& batch, Quad other_radius, Quad stride,
                                      bool flat) const noexcept {
  const Sweep::Block& block = own.blocks[batch.first / lanes];
  const Quad margin = all(own.figure.margin);
  const Quad radii = block.radius + other_radius;
  const Quad sag = sag_of(flat ? Quad{} : stride, block.bend[batch.fixed], radii + margin / 2);
  return {radii, sag, Quad{}, radii + sag + 2 * margin + leeways_[batch.first / lanes][batch.fixed] - batch.left_out,
          stride};
}

template <class Distance>
float Nearby::scan(const Sweep& own, const Batch& batch, std::size_t other_pose, const Terms& terms,
                   const Distance& distance_at) noexcept {
  const std::size_t middle = own.pieces / 2;
  std::array<Quad, pieces_max + 1> distances;
  Quad least = distances[middle] = distance_at(middle);
  const float rough = least_of(least - terms.stride * static_cast<float>(own.pieces - middle) - terms.reach);
  if (rough > 0) return rough;
  for (std::size_t k = 0; k <= own.pieces; ++k) {
    if (k != middle) least = lesser(least, distances[k] = distance_at(k));
  }
  const float spare = least_of(least - terms.reach);
  for (std::size_t lane = 0; spare <= 0 && lane < lanes; ++lane) {
    if (least[lane] > terms.reach[lane]) continue;
    const float sag = terms.sag[lane];
    const float taken = terms.radii[lane] + terms.other_sag[lane] + sag + rounding;
    unsigned poses = distances[0][lane] <= terms.reach[lane] ? 2 : 0;
    std::size_t nearest = 1;
    for (std::size_t k = 1; k <= own.pieces; ++k) {
      poses |= distances[k][lane] <= terms.reach[lane] ? 1U << k : 0;
      nearest = distances[k][lane] < distances[nearest][lane] ? k : nearest;
    }
    // A gap that is tight now has nothing to sag into, and must widen by up to four times as much in the first piece.
    const bool tight = distances[0][lane] - taken < own.figure.margin;
    const float ahead = lesser(distances[nearest][lane], distances[1][lane] - (tight ? 3 * sag : 0));
    found_[count_++] = {&batch,
                        static_cast<std::uint8_t>(batch.first + lane),
                        static_cast<std::uint8_t>(other_pose),
                        static_cast<std::uint8_t>(poses),
                        static_cast<std::uint8_t>(nearest),
                        sag,
                        terms.other_sag[lane],
                        ahead - taken};
  }
  return spare;
}

void Nearby::check_solid(const Sweep& own, const Batch& batch) noexcept {
  const Sweep::Block& block = own.blocks[batch.first / lanes];
  const Shape& shape = shapes_[batch.other];
  const bool is_box = own.figure.obstacles[batch.other].solid.is_box;
  const Terms terms = terms_of(own, batch, Quad{}, block.chord, !is_box);
  if (!is_box) {
    scan(own, batch, 0, terms, [&](std::size_t k) {
      return dot(shape.z, block.axes[k].from) + shape.origin.z + lesser(dot(shape.z, block.axes[k].along), Quad{});
    });
  } else if (!apart(block, shape.least, shape.most, terms.reach)) {
    const auto turned = [&](const Triple<Quad>& v) {
      return Triple<Quad>{dot(shape.x, v), dot(shape.y, v), dot(shape.z, v)};
    };
    scan(own, batch, 0, terms, [&](std::size_t k) {
      const Segment<Quad> axis{turned(block.axes[k].from) + shape.origin, turned(block.axes[k].along)};
      return nearest(axis, shape.half).distance();
    });
  }
}

void Nearby::check_part(const Sweep& own, const Sweep& other, const Batch& batch) noexcept {
  const Sweep::Block& block = own.blocks[batch.first / lanes];
  const Sweep::Block& others = other.blocks[batch.other / lanes];
  const std::size_t lane = batch.other % lanes;
  const bool same_arm = &own == &other;
  const Quad stride = same_arm && batch.fixed > 0 ? block.travel[batch.fixed] : block.chord;
  Terms terms = terms_of(own, batch, all(others.radius[lane]), stride, false);
  const float other_stride = others.chord[lane];
  if (!same_arm) {
    terms.other_sag = sag_of(all(other_stride), all(others.bend[0][lane]), terms.radii + all(own.figure.margin / 2));
    terms.reach += terms.other_sag;
  }
  if (apart(block, lane_of(others.least, lane), lane_of(others.most, lane), terms.reach)) return;

  const auto other_at = [&](std::size_t k) {
    return Segment<Quad>{lane_of(others.axes[k].from, lane), lane_of(others.axes[k].along, lane)};
  };
  if (same_arm) {
    scan(own, batch, 0, terms, [&](std::size_t k) { return nearest(block.axes[k], other_at(k)).distance(); });
    return;
  }
  for (std::size_t pose = 0; pose <= other.pieces;) {
    const Segment<Quad> axis = other_at(pose);
    float spare = scan(own, batch, pose, terms, [&](std::size_t k) { return nearest(block.axes[k], axis).distance(); });
    if (other_stride == 0) return;
    for (++pose; pose <= other.pieces && spare > other_stride; spare -= other_stride) ++pose;
  }
}

}  // namespace linegate::guard
