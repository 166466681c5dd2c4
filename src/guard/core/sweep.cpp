#include "guard/core/sweep.hpp"

#include <cstring>
#include <numbers>

namespace linegate::guard {
namespace {

// A way of up to this many metres is one piece; four times that, two; nine times, three.
constexpr double piece_length = 0.02;
// A robot in torque mode does what the model says only late and roughly.
constexpr double torque_lag_steps = 20;

template <class Array>
bool same(const Array& a, const Array& b, std::size_t count) noexcept {
  return std::memcmp(a.data(), b.data(), count * sizeof(a[0])) == 0;
}

/// The sines and cosines of angles from -pi to pi, within a millionth.
std::pair<Quad, Quad> sin_cos(Quad angle) noexcept {
  const Quad half = angle / 2;
  const Quad x = half * half;
  const Quad xx = x * x;
  const Quad sin = half * ((1 - x * (1.0F / 6)) +
                           xx * ((1.0F / 120 - x * (1.0F / 5040)) + xx * (1.0F / 362880 - x * (1.0F / 39916800))));
  const Quad cos = (1 - x / 2) + xx * ((1.0F / 24 - x * (1.0F / 720)) +
                                       xx * ((1.0F / 40320 - x * (1.0F / 3628800)) + xx * (1.0F / 479001600)));
  return {2 * sin * cos, 1 - 2 * sin * sin};
}

double wrapped(double angle) noexcept {
  constexpr double turn = 2 * std::numbers::pi;
  constexpr double rounder = 0x1.8p52;
  return angle - turn * ((angle * (1 / turn) + rounder) - rounder);
}

/// Four parts' `member`, from four poses of each, as the four parts at each pose.
template <class Member>
void transpose(const std::array<Segment<Quad>, lanes>& parts, Segment<Quad>* poses, const Member& member) noexcept {
  const auto low = [](Quad a, Quad b) { return Quad{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Quad a, Quad b) { return Quad{a[2], b[2], a[3], b[3]}; };
  const Quad even_low = low(member(parts[0]), member(parts[2]));
  const Quad odd_low = low(member(parts[1]), member(parts[3]));
  const Quad even_high = high(member(parts[0]), member(parts[2]));
  const Quad odd_high = high(member(parts[1]), member(parts[3]));
  member(poses[0]) = low(even_low, odd_low);
  member(poses[1]) = high(even_low, odd_low);
  member(poses[2]) = low(even_high, odd_high);
  member(poses[3]) = high(even_high, odd_high);
}

}  // namespace

Sweep::Sweep(const Figure& own, const ArmConfig& arm)
    : figure(own), brakes(arm.axes, arm.mode == Mode::torque ? torque_lag_steps : 1), blocks(own.levers.size()) {
  for (std::size_t p = 0; p < figure.parts.size(); ++p) {
    const auto& [from, to, radius] = figure.parts[p].capsule;
    blocks[p / lanes].radius[p % lanes] = static_cast<float>(radius);
    parts_.push_back({all(from), all(to - from)});
  }
  for (const Body& body : figure.chain.bodies) joints_.push_back(all(body.parent_from_joint));
}

void Sweep::trace(const Motion& from, const Backstop::Memory* kept) noexcept {
  const std::size_t count = brakes.axes.size();
  if (pieces > 0 && same(from.position, motion.position, count) && same(from.velocity, motion.velocity, count) &&
      same(from.acceleration, motion.acceleration, count) &&
      (!kept || (kept->steps_taken == kept_.steps_taken && same(kept->stop.joints, kept_.stop.joints, count)))) {
    return;
  }
  motion = from;
  const StopPath path{brakes, motion};
  steps = path.steps();
  double way = 0;
  for (std::size_t i = 0; i < count; ++i) {
    way += figure.longest_levers[i] * path.way(i);
    leeway[i] = path.leeway(i);
  }
  for (pieces = 1; pieces < pieces_max && way > piece_length * static_cast<double>(pieces * pieces);) ++pieces;

  // A stop that is slow to begin may turn round, which its ends would not show.
  if (kept) pieces = std::max<std::size_t>(pieces, lanes - 1);

  Joints strides{};
  positions[0] = motion.position;
  const std::span<Joints> poses = std::span{positions}.first(pieces + 1);
  if (kept) {
    kept_.steps_taken = kept->steps_taken;
    std::copy_n(kept->stop.joints.begin(), count, kept_.stop.joints.begin());
    cut_rest(std::span{kept_.stop.joints}.first(count), kept_.steps_taken, motion.position, poses);
  } else {
    path.cut(poses);
  }
  for (std::size_t k = 1; k <= pieces; ++k) {
    for (std::size_t i = 0; i < count; ++i) {
      strides[i] = std::max(strides[i], std::abs(positions[k][i] - positions[k - 1][i]));
    }
  }
  placed_ = 0;
  for (std::size_t first = 0; first <= pieces; first += lanes) place_four(first);
  BodyWays body_strides;
  spread(strides, body_strides);
  for (std::size_t block = 0; block < blocks.size(); ++block) bound(block, body_strides);
}

const Placement& Sweep::placement(std::size_t pose) noexcept {
  if ((placed_ >> pose & 1) == 0) place(figure.chain, positions[pose], placements_[pose]);
  placed_ |= 1U << pose;
  return placements_[pose];
}

[[gnu::flatten]] void Sweep::place_four(std::size_t first_pose) noexcept {
  static_assert((pieces_max + 1) % lanes == 0);
  std::array<Frames, joints_max + 1> frames;
  frames[0] = all(same_frame);
  for (std::size_t b = 0; b < joints_.size(); ++b) {
    const Body& body = figure.chain.bodies[b];
    const auto amount_at = [&](std::size_t lane) {
      const double amount = body.ratio * positions[first_pose + lane][body.joint] + body.offset;
      return static_cast<float>(body.slides ? amount : wrapped(amount));
    };
    const Quad amount{amount_at(0), amount_at(1), amount_at(2), amount_at(3)};
    const Frames& parent = frames[b];
    const Triple<Quad> x = parent.turned(joints_[b].x);
    const Triple<Quad> y = parent.turned(joints_[b].y);
    const Triple<Quad> z = parent.turned(joints_[b].z);
    const Triple<Quad> origin = parent.turned(joints_[b].origin) + parent.origin;
    if (body.slides) {
      frames[b + 1] = {x, y, z, origin + z * amount};
    } else {
      const auto [sin, cos] = sin_cos(amount);
      frames[b + 1] = {x * cos + y * sin, y * cos - x * sin, z, origin};
    }
  }
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    std::array<Segment<Quad>, lanes> placed;
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const std::size_t p = std::min(block * lanes + lane, parts_.size() - 1);
      const Frames& frame = frames[figure.parts[p].moved_by];
      placed[lane] = {frame.turned(parts_[p].from) + frame.origin, frame.turned(parts_[p].along)};
    }
    Segment<Quad>* poses = &blocks[block].axes[first_pose];
    for (const auto vector : {&Segment<Quad>::from, &Segment<Quad>::along}) {
      for (const auto part : {&Triple<Quad>::x, &Triple<Quad>::y, &Triple<Quad>::z}) {
        transpose(placed, poses, [&](auto& segment) -> auto& { return segment.*vector.*part; });
      }
    }
  }
}

void Sweep::spread(const Joints& ways, BodyWays& bodies) const noexcept {
  std::ranges::transform(figure.chain.bodies, bodies.begin(),
                         [&](const Body& body) { return all(std::abs(body.ratio) * ways[body.joint]); });
}

void Sweep::sum_levers(std::size_t block, const BodyWays& ways, BodySums& sums) const noexcept {
  Quad sum{};
  for (std::size_t b = joints_.size(); b-- > 0;) sums[b] = sum += figure.levers[block][b] * ways[b];
}

void Sweep::bound(std::size_t index, const BodyWays& strides) noexcept {
  Block& block = blocks[index];
  sum_levers(index, strides, block.travel);
  // A joint that turns swings its own part of the travel round, and twice over that of the joints beyond it.
  const std::vector<Body>& bodies = figure.chain.bodies;
  Quad bend{};
  for (std::size_t b = bodies.size(); b-- > 0;) {
    if (!bodies[b].slides) bend += (block.travel[b] + block.travel[b + 1]) * strides[b];
    block.bend[b] = bend;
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
  block.chord = lesser(root(chord), block.travel[0]);
  const Quad pad = block.radius + block.bend[0] / 8;
  block.least = least - Triple<Quad>{pad, pad, pad};
  block.most = most + Triple<Quad>{pad, pad, pad};
}

}  // namespace linegate::guard
