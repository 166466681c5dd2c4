#include "guard/core/rails.hpp"

#include "guard/robot/dynamics.hpp"
#include "guard/robot/symmetric.hpp"

namespace linegate::guard {
namespace {

constexpr std::size_t holds_max = 6;
constexpr int rounds_max = 8;
constexpr double rounding = 1e-12;
// A surface is known only close by, so a target is followed along it this share of the way at a time.
constexpr double slide_share = 0.5;
// A target that is pressed into a surface sticks as if by friction. Else the arm would hunt for the nearest place.
constexpr double friction = 0.1;

/// `dot(normal, x) <= most`, which the point that is being moved breaks by `depth`.
struct Hold {
  Joints normal;
  double most, depth;
};

/// Moves `point` to the nearest place that breaks no bound. `deepest(point, hold)` writes the one that it breaks most.
/// Two ends of one capsule make bounds that are nearly alike, so all that hold are solved for at once.
template <class Deepest>
void project(std::size_t count, Joints& point, const Deepest& deepest) noexcept {
  const Joints wanted = point;
  std::array<Hold, holds_max> holds;
  std::size_t held = 0;
  for (int round = 0; round < rounds_max && held < holds_max; ++round) {
    holds[held].depth = 1e3 * rounding;
    if (!deepest(point, holds[held])) return;
    std::array<double, holds_max> forces;
    for (++held; held > 0;) {
      std::array<std::array<double, holds_max>, holds_max> overlaps;
      for (std::size_t k = 0; k < held; ++k) {
        for (std::size_t j = 0; j <= k; ++j) overlaps[k][j] = dot(holds[k].normal, holds[j].normal, count);
        overlaps[k][k] *= 1 + 100 * rounding;
        forces[k] = dot(holds[k].normal, wanted, count) - holds[k].most;
      }
      solve_symmetric(overlaps, forces, held);
      const std::size_t weakest = std::min_element(forces.begin(), forces.begin() + held) - forces.begin();
      if (forces[weakest] >= 0) break;
      holds[weakest] = holds[--held];
    }
    point = wanted;
    for (std::size_t k = 0; k < held; ++k) {
      for (std::size_t i = 0; i < count; ++i) point[i] -= holds[k].normal[i] * forces[k];
    }
  }
}

bool deepens(const Rail& rail, double most, const Joints& point, std::size_t count, Hold& hold) noexcept {
  const double depth = dot(rail.approach, point, count) - most;
  if (!(depth > hold.depth)) return false;
  hold = {rail.approach, most, depth};
  return true;
}

/// The share of a slide of length `along` that friction leaves.
double slip(double along, double pressed) noexcept {
  return std::max(1 - friction * pressed / (along + rounding), 0.0);
}

/// `most_of(rail)` is how fast its gap may close.
template <class Most>
Finding push_tool(std::span<const Rail> rails, Twist& twist, const Most& most_of) noexcept {
  Finding finding;
  for (int sweep = 0; sweep < 3 && (sweep == 0 || finding); ++sweep) {
    for (const Rail& rail : rails) {
      if (rail.room >= holding_room || dot(rail.away, rail.away) == 0) continue;
      const double depth = -dot(rail.away, twist.linear + cross(twist.angular, rail.from_tip)) - most_of(rail);
      if (depth <= rounding) continue;
      twist.linear += rail.away * depth;
      finding = rail.cause;
    }
  }
  return finding;
}

}  // namespace

Finding slide_target(std::span<const Rail> rails, Axes axes, const Joints& position, Joints& target) noexcept {
  const std::size_t count = axes.size();
  Joints way{};
  for (std::size_t i = 0; i < count; ++i) way[i] = target[i] - position[i];
  const auto blocks = [&](const Rail& r) { return r.room < 1 && dot(r.approach, way, count) > r.way + rounding; };
  const auto first = std::ranges::find_if(rails, blocks);
  if (first == rails.end()) return {};

  double grip = 0;
  project(count, way, [&](const Joints& point, Hold& hold) {
    const Rail* found = nullptr;
    for (const Rail& rail : rails) {
      if (rail.room < 1 && deepens(rail, rail.way / slide_share, point, count, hold)) found = &rail;
    }
    if (found) grip = std::max(grip, std::min(1 - found->room / holding_room, 1.0));
    for (std::size_t i = 0; !found && i < count; ++i) {
      const double most = std::max(point[i] < 0 ? position[i] - axes[i].low : axes[i].high - position[i], 0.0);
      if (std::abs(point[i]) <= most + hold.depth) continue;
      hold = {{}, most, 0};
      hold.normal[i] = point[i] < 0 ? -1 : 1;
      return true;
    }
    return found != nullptr;
  });
  Joints lost;
  for (std::size_t i = 0; i < count; ++i) lost[i] = target[i] - position[i] - way[i];
  const double share = slide_share * slip(std::sqrt(dot(way, way, count)), grip * std::sqrt(dot(lost, lost, count)));
  for (std::size_t i = 0; i < count; ++i)
    target[i] = std::clamp(position[i] + way[i] * share, axes[i].low, axes[i].high);
  return first->cause;
}

Finding slide_velocity(std::span<const Rail> rails, std::size_t count, Joints& velocity) noexcept {
  Finding finding;
  project(count, velocity, [&](const Joints& point, Hold& hold) {
    Finding found;
    for (const Rail& rail : rails) {
      if (rail.room < holding_room && deepens(rail, rail.way / rail.steps, point, count, hold)) found = rail.cause;
    }
    finding = finding.or_else(found);
    return static_cast<bool>(found);
  });
  return finding;
}

Finding slide_twist(std::span<const Rail> rails, Twist& twist) noexcept {
  return push_tool(rails, twist, [](const Rail& rail) { return rail.way / rail.steps; });
}

Finding slide_pose(std::span<const Rail> rails, double steps, Twist& twist) noexcept {
  const Vec3 wanted = twist.linear;
  const Finding finding = push_tool(rails, twist, [&](const Rail& rail) { return rail.way / steps; });
  if (finding && norm(twist.angular) * steps < friction)
    twist.linear = twist.linear * slip(norm(twist.linear), norm(wanted - twist.linear));
  return finding;
}

}  // namespace linegate::guard
