#include "guard/core/sweep.hpp"

#include <cstring>

#include "guard/core/stop_path.hpp"

namespace linegate::guard {
namespace {

// A way of up to this many metres is one piece; four times that, two; nine times, three.
constexpr double piece_length = 0.02;
// A robot in torque mode does what the model says only late and roughly.
constexpr double torque_lag_steps = 20;

bool same(const Joints& a, const Joints& b, std::size_t count) noexcept {
  return std::memcmp(a.data(), b.data(), count * sizeof(double)) == 0;
}

void set(Triple<Quad>& triple, std::size_t lane, const Vec3& v) noexcept {
  triple.x[lane] = static_cast<float>(v.x);
  triple.y[lane] = static_cast<float>(v.y);
  triple.z[lane] = static_cast<float>(v.z);
}

}  // namespace

Sweep::Sweep(const Figure& own, const ArmConfig& arm)
    : figure(own),
      axes(arm.axes),
      lag_steps(arm.mode == Mode::torque ? torque_lag_steps : 1),
      blocks(own.levers.size()) {
  for (std::size_t p = 0; p < figure.parts.size(); ++p) {
    blocks[p / lanes].radius[p % lanes] = static_cast<float>(figure.parts[p].capsule.radius);
  }
}

void Sweep::trace(const Motion& from) noexcept {
  const std::size_t count = axes.size();
  if (pieces > 0 && same(from.position, motion.position, count) && same(from.velocity, motion.velocity, count) &&
      same(from.acceleration, motion.acceleration, count)) {
    return;
  }
  motion = from;
  const StopPath path{axes, motion, lag_steps};
  steps = path.steps();
  double way = 0;
  for (std::size_t i = 0; i < count; ++i) {
    way += figure.longest_levers[i] * path.way(i);
    leeway[i] = path.leeway(i);
  }
  for (pieces = 1; pieces < pieces_max && way > piece_length * static_cast<double>(pieces * pieces);) ++pieces;

  Joints strides{};
  positions[0] = motion.position;
  for (std::size_t k = 1; k <= pieces; ++k) {
    path.at(static_cast<double>(k) / static_cast<double>(pieces), positions[k]);
    for (std::size_t i = 0; i < count; ++i) {
      strides[i] = std::max(strides[i], std::abs(positions[k][i] - positions[k - 1][i]));
    }
  }
  for (std::size_t k = 0; k <= pieces; ++k) place(figure.chain, positions[k], placements[k]);
  for (std::size_t p = 0; p < figure.parts.size(); ++p) {
    for (std::size_t k = 0; k <= pieces; ++k) {
      const Capsule capsule = in_world(figure.parts[p], placements[k]);
      Segment<Quad>& axis = blocks[p / lanes].axes[k];
      set(axis.from, p % lanes, capsule.from);
      set(axis.along, p % lanes, capsule.to - capsule.from);
    }
  }
  for (std::size_t block = 0; block < blocks.size(); ++block) bound(block, strides);
}

void Sweep::sum_levers(std::size_t block, const Joints& ways, BodySums& sums) const noexcept {
  const std::vector<Body>& bodies = figure.chain.bodies;
  Quad sum{};
  for (std::size_t b = bodies.size(); b-- > 0;) {
    sums[b] = sum += figure.levers[block][b] * all(std::abs(bodies[b].ratio) * ways[bodies[b].joint]);
  }
}

void Sweep::bound(std::size_t index, const Joints& strides) noexcept {
  Block& block = blocks[index];
  sum_levers(index, strides, block.travel);
  // A joint that turns swings its own part of the travel round, and twice over that of the joints beyond it.
  const std::vector<Body>& bodies = figure.chain.bodies;
  Quad bend{};
  for (std::size_t b = bodies.size(); b-- > 0;) {
    const double turn = bodies[b].slides ? 0 : std::abs(bodies[b].ratio) * strides[bodies[b].joint];
    block.bend[b] = bend += (block.travel[b] + block.travel[b + 1]) * all(turn);
  }

  Triple<Quad> from = block.axes[0].from;
  Triple<Quad> to = from + block.axes[0].along;
  Triple<Quad> least = lesser(from, to);
  Triple<Quad> most = greater(from, to);
  Quad chord{};
  for (std::size_t k = 1; k <= pieces; ++k) {
    const auto go = [&](Triple<Quad>& end, const Triple<Quad>& next) {
      chord = greater(chord, dot(next - end, next - end));
      least = lesser(least, next);
      most = greater(most, next);
      end = next;
    };
    go(from, block.axes[k].from);
    go(to, from + block.axes[k].along);
  }
  block.least = least;
  block.most = most;
  block.chord = lesser(root(chord), block.travel[0]);
}

}  // namespace linegate::guard
