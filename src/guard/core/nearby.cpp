#include "guard/core/nearby.hpp"

namespace linegate::guard {
namespace {

// What single precision can be out by.
constexpr float rounding = 3e-4F;

Triple<Quad> lane_of(const Triple<Quad>& t, std::size_t lane) noexcept {
  constexpr Quad ones{1, 1, 1, 1};
  return {ones * t.x[lane], ones * t.y[lane], ones * t.z[lane]};
}

}  // namespace

Nearby::Nearby(const Figure& figure) : ranges_(figure.levers.size()) {
  std::size_t most = 0;
  for (const Batch& batch : figure.batches) most += lanes * (batch.cause == Cause::other_arm ? pieces_max + 1 : 1);
  found_.resize(most);
  for (const Obstacle& obstacle : figure.obstacles) {
    const auto& [frame, half, is_box] = obstacle.solid;
    const auto [rows, centre] = inverse(frame);
    const auto size = [](const Vec3& v) { return Vec3{std::abs(v.x), std::abs(v.y), std::abs(v.z)}; };
    const Vec3 extent = size(rows.x) * half.x + size(rows.y) * half.y + size(rows.z) * half.z;
    shapes_.push_back({all(frame), all(half), all(centre - extent), all(centre + extent)});
  }
}

inline bool Nearby::Range::meets(const Batch& batch, const Triple<Quad>& other_least,
                                 const Triple<Quad>& other_most) const noexcept {
  const Triple<Quad> apart = greater(least - other_most, other_least - most);
  return any(greater(greater(apart.x, apart.y), apart.z) + batch.left_out <= 0);
}

[[gnu::flatten]] void Nearby::find(std::span<const Sweep> sweeps, std::size_t arm, const Joints& leeway) noexcept {
  const Sweep& own = sweeps[arm];
  count_ = 0;
  BodyWays ways;
  own.spread(leeway, ways);
  for (std::size_t block = 0; block < ranges_.size(); ++block) {
    Range& range = ranges_[block];
    own.sum_levers(block, ways, range.leeway);
    const Quad pad = range.leeway[0] + all(2 * own.figure.margin);
    range.least = own.blocks[block].least - Triple<Quad>{pad, pad, pad};
    range.most = own.blocks[block].most + Triple<Quad>{pad, pad, pad};
  }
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
  return {radii, sag, Quad{},
          radii + sag + 2 * margin + ranges_[batch.first / lanes].leeway[batch.fixed] - batch.left_out, stride};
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
    if (least[lane] > terms.reach[lane] || batch.left_out[lane] != 0) continue;
    const float sag = terms.sag[lane];
    const float taken = terms.radii[lane] + terms.other_sag[lane] + sag + rounding;
    Near& near = found_[count_++];
    near = {.batch = &batch,
            .part = static_cast<std::uint8_t>(batch.first + lane),
            .other_pose = static_cast<std::uint8_t>(other_pose),
            .nearest = 1,
            .tight = distances[0][lane] - taken < own.figure.margin,
            .sag = sag,
            .other_sag = terms.other_sag[lane]};
    for (std::size_t k = 1; k <= own.pieces; ++k) {
      near.gaps[k] = distances[k][lane] - taken;
      if (near.gaps[k] < near.gaps[near.nearest]) near.nearest = static_cast<std::uint8_t>(k);
    }
    // A gap that is tight now has nothing to sag into, and must widen by up to four times as much in the first piece.
    if (near.tight) near.gaps[1] -= 3 * sag;
    near.gap = lesser(near.gaps[1], near.gaps[near.nearest]);
  }
  return spare;
}

void Nearby::check_solid(const Sweep& own, const Batch& batch) noexcept {
  const Sweep::Block& block = own.blocks[batch.first / lanes];
  const Shape& shape = shapes_[batch.other];
  const bool is_box = own.figure.obstacles[batch.other].solid.is_box;
  if (is_box && !ranges_[batch.first / lanes].meets(batch, shape.least, shape.most)) return;
  const Terms terms = terms_of(own, batch, Quad{}, block.chord, !is_box);
  const Frames& frame = shape.own_from_world;
  if (is_box) {
    scan(own, batch, 0, terms, [&](std::size_t k) {
      const Segment<Quad> axis{frame.turned(block.axes[k].from) + frame.origin, frame.turned(block.axes[k].along)};
      return nearest(axis, shape.half).distance();
    });
  } else {
    const Triple<Quad> up{frame.x.z, frame.y.z, frame.z.z};
    scan(own, batch, 0, terms, [&](std::size_t k) {
      return dot(up, block.axes[k].from) + frame.origin.z + lesser(dot(up, block.axes[k].along), Quad{});
    });
  }
}

void Nearby::check_part(const Sweep& own, const Sweep& other, const Batch& batch) noexcept {
  const Sweep::Block& block = own.blocks[batch.first / lanes];
  const Sweep::Block& others = other.blocks[batch.other / lanes];
  const std::size_t lane = batch.other % lanes;
  if (!ranges_[batch.first / lanes].meets(batch, lane_of(others.least, lane), lane_of(others.most, lane))) return;
  const bool same_arm = &own == &other;
  const Quad stride = same_arm && batch.fixed > 0 ? block.travel[batch.fixed] : block.chord;
  Terms terms = terms_of(own, batch, all(others.radius[lane]), stride, false);
  const float other_stride = others.chord[lane];
  if (!same_arm) {
    terms.other_sag = sag_of(all(other_stride), all(others.bend[0][lane]), terms.radii + all(own.figure.margin / 2));
    terms.reach += terms.other_sag;
  }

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
    while (++pose <= other.pieces && spare > other_stride) spare -= other_stride;
  }
}

}  // namespace linegate::guard
