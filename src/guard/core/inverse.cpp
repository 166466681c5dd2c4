#include "guard/core/inverse.hpp"

#include <span>

#include "guard/robot/symmetric.hpp"

namespace linegate::guard {
namespace {

constexpr int sweeps_max = 20;
constexpr std::uint32_t uses_max = 4096;
constexpr double null_squared = 1e-12;
constexpr double lost_squared = singular_value_min * singular_value_min;
// The most that a singular value changes for a radian of motion, near enough.
constexpr double slope_max = 0.3;

using Columns = std::array<Six, joints_max>;

Six six_of(const Twist& twist, double per_length) noexcept {
  const Vec3 linear = twist.linear * per_length;
  return {{Pair{linear.x, linear.y}, Pair{linear.z, twist.angular.x}, Pair{twist.angular.y, twist.angular.z}}};
}

double dot(const Six& a, const Six& b) noexcept {
  const Pair sum = a.part[0] * b.part[0] + a.part[1] * b.part[1] + a.part[2] * b.part[2];
  return sum[0] + sum[1];
}

void add(Six& sum, const Six& term, double times) noexcept {
  for (std::size_t i = 0; i < 3; ++i) sum.part[i] += term.part[i] * times;
}

/// One-sided Jacobi: turns pairs of `directions` until their `images` under the Jacobian are orthogonal. The lengths
/// of the images are then the singular values.
void orthogonalise(Columns& images, JointMatrix& directions, Joints& squares, auto count) noexcept {
  for (std::size_t i = 0; i < count; ++i) squares[i] = dot(images[i], images[i]);
  for (int sweep = 0; sweep < sweeps_max; ++sweep) {
    double largest_turn = 0;
    // Pairs with the same sum of indices share no vector, so the processor can work out their angles side by side.
    for (std::size_t sum = 1; sum + 2 < 2 * count; ++sum) {
      struct Turn {
        std::size_t i;
        double sin, cos;
      };
      std::array<Turn, joints_max / 2> turns;
      std::size_t turn_count = 0;
      for (std::size_t i = sum < count ? 0 : sum + 1 - count, j = sum - i; i < j; ++i, --j) {
        const double overlap = dot(images[i], images[j]);
        const double scale = std::max(squares[i], lost_squared) * std::max(squares[j], lost_squared);
        // A lost direction must be found more exactly than the others, because its gain is so much higher.
        const double tolerance = std::min(squares[i], squares[j]) < lost_squared ? 1e-14 : 1e-11;
        if (overlap * overlap <= tolerance * scale) continue;
        const double half_gap = (squares[j] - squares[i]) / 2;
        const double tan =
            overlap / (half_gap + std::copysign(std::sqrt(half_gap * half_gap + overlap * overlap), half_gap));
        const double cos = 1 / std::sqrt(1 + tan * tan);
        turns[turn_count++] = {i, tan * cos, cos};
        squares[i] = std::max(squares[i] - tan * overlap, 0.0);
        squares[j] = std::max(squares[j] + tan * overlap, 0.0);
        largest_turn = std::max(largest_turn, std::abs(tan));
      }
      for (const Turn& by : std::span{turns}.first(turn_count)) {
        const auto turn = [sin = by.sin, cos = by.cos](auto& a, auto& b) {
          const auto first = a * cos - b * sin;
          b = a * sin + b * cos;
          a = first;
        };
        for (std::size_t p = 0; p < 3; ++p) turn(images[by.i].part[p], images[sum - by.i].part[p]);
        for (std::size_t k = 0; k < count + count % 2; ++k) turn(directions[by.i][k], directions[sum - by.i][k]);
      }
    }
    // What a sweep leaves is of the order of the square of its largest turn.
    if (largest_turn < 3e-4) break;
  }
}

/// Which way along `direction` has more room in it.
double roomier_side(const ArmConfig& arm, const Joints& position, const Joints& direction) noexcept {
  double pull = 0;
  for (std::size_t i = 0; i < arm.axes.size(); ++i) {
    pull +=
        direction[i] * (std::min(arm.axes[i].high - position[i], 1.0) - std::min(position[i] - arm.axes[i].low, 1.0));
  }
  return pull < -1e-3 ? -1 : 1;
}

/// Whether moving along `direction`, which leaves the tip where it is, turns other joints towards what is `missed`.
bool lines_up(const ArmConfig& arm, Joints position, const Joints& direction, const Six& missed) noexcept {
  constexpr double probe = 0.1;
  for (std::size_t i = 0; i < arm.axes.size(); ++i) position[i] += probe * direction[i];
  Placement placement;
  place(arm.chain, position, placement);
  Jacobian jacobian;
  jacobian_at(arm.chain, placement, tip_of(arm.chain, placement), jacobian);
  double most = 0;
  for (std::size_t i = 0; i < arm.axes.size(); ++i) {
    most = std::max(most, std::abs(dot(six_of(jacobian[i], 1 / arm.length), missed)));
  }
  return most > 0.1 * probe * std::sqrt(dot(missed, missed));
}

}  // namespace

/// False if any singular value is too small. One lane has the normal equations. The other has the square of the
/// threshold taken off its diagonal, and is positive definite just when no singular value is below it.
bool InverseJacobian::factor(auto count) noexcept {
  Six gram[6] = {};
  if (count >= 6) {
    double gain = 0;
    for (std::size_t k = 0; !regular_ && k < count; ++k)
      gain += dot(columns_[k], weakest_) * dot(columns_[k], weakest_);
    if (!regular_ && gain < 0.999 * lost_squared * dot(weakest_, weakest_)) return false;
    for (std::size_t k = 0; k < count; ++k) {
      for (std::size_t i = 0; i < 6; ++i) {
        for (std::size_t p = 0; p <= i / 2; ++p) gram[i].part[p] += columns_[k].part[p] * columns_[k][i];
      }
    }
  } else {
    for (std::size_t i = 0; i < 6; ++i) {
      for (std::size_t j = 0; j <= i; ++j)
        gram[i].part[j / 2][j % 2] = i < count ? dot(columns_[i], columns_[j]) : i == j;
    }
  }
  for (std::size_t i = 0; i < 6; ++i) {
    for (std::size_t j = 0; j <= i; ++j) factors_[i][j] = Pair{gram[i][j], gram[i][j] - (i == j ? lost_squared : 0)};
  }
  factor_symmetric(factors_, 6);
  for (std::size_t i = 0; i < 6; ++i) {
    if (!(factors_[i][i][1] > 0 && factors_[i][i][1] < unbounded)) return false;
  }
  return true;
}

Joints InverseJacobian::solve_regular(auto count, const Six& twist) const noexcept {
  Pair values[6];
  for (std::size_t i = 0; i < 6; ++i)
    values[i] = Pair{count >= 6 ? twist[i] : i < count ? dot(columns_[i], twist) : 0, 0};
  solve_factored(factors_, values, 6);
  const Six solved{
      {Pair{values[0][0], values[1][0]}, Pair{values[2][0], values[3][0]}, Pair{values[4][0], values[5][0]}}};
  Joints velocity{};
  for (std::size_t k = 0; k < count; ++k) velocity[k] = count >= 6 ? dot(columns_[k], solved) : solved[k];
  return velocity;
}

InverseJacobian::Solution InverseJacobian::solve(auto count, const Placement& placement, const Joints& position,
                                                 const Six& wanted) noexcept {
  regular_ = factor(count);
  if (regular_) return {solve_regular(count, wanted), false};

  JointMatrix& directions = memory_.directions;
  if (memory_.uses++ % uses_max == 0) {
    for (std::size_t i = 0; i < count; ++i) (directions[i] = {})[i] = 1;
  }
  Columns images;
  for (std::size_t i = 0; i < count; ++i) {
    images[i] = {};
    for (std::size_t k = 0; k < count; ++k) add(images[i], columns_[k], directions[i][k]);
  }
  orthogonalise(images, directions, squares_, count);

  // The gain is 1/s down to the threshold, and then falls in a straight line to zero.
  Solution solution{};
  Joints speeds;
  Six missed = wanted;
  std::size_t nulls = 0;
  double weakest = unbounded;
  double brake = unbounded;
  for (std::size_t i = 0; i < count; ++i) {
    speeds[i] = dot(images[i], wanted) / std::max(squares_[i], lost_squared);
    add(missed, images[i], -speeds[i]);
    nulls += squares_[i] < null_squared;
    if (squares_[i] >= null_squared && squares_[i] < weakest) {
      weakest = squares_[i];
      weakest_ = images[i];
    }
    brake = std::min(brake, arm_.axes[i].planned.acceleration);
  }
  const double miss = std::sqrt(dot(missed, missed));
  solution.damped = miss > 1e-5 * std::sqrt(dot(wanted, wanted));

  const bool only_self_motions = nulls + 6 <= count;
  for (std::size_t i = 0; solution.damped && i < count; ++i) {
    if (squares_[i] >= lost_squared || (squares_[i] < null_squared && only_self_motions)) continue;
    const double nearness = std::sqrt(squares_[i]) / singular_value_min;
    const Six bend =
        six_of(curvature_at(arm_.chain, placement, tip_of(arm_.chain, placement), directions[i]), 1 / arm_.length);
    const double towards = dot(bend, missed);
    // Where several directions are lost at once, regaining one can be the way to another.
    const bool neutral = nearness < 0.05 && std::abs(towards) < 0.005 * miss;
    const double help = neutral && (dot(bend, bend) > 0.0025 || lines_up(arm_, position, directions[i], missed))
                            ? miss
                            : towards / std::max(std::sqrt(dot(bend, bend)), 0.01);
    if (help > 0) {
      // Moving along this direction, either way, brings what is missed within reach. That is the way out, even from the
      // singularity itself, where the gain is zero.
      const double side = nearness > 1e-5 ? std::copysign(1.0, speeds[i]) : roomier_side(arm_, position, directions[i]);
      speeds[i] += side * std::max(0.25 - nearness, 0.0) * help / singular_value_min;
    } else {
      // Slow enough to stop at the singularity, rather than swing through it.
      const double most = nearness * std::sqrt(brake * singular_value_min / slope_max);
      speeds[i] = std::clamp(speeds[i], -most, most);
    }
  }
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t k = 0; k < count; ++k) solution.velocity[k] += directions[i][k] * speeds[i];
  }
  return solution;
}

InverseJacobian::Solution InverseJacobian::solve(const Placement& placement, const Jacobian& jacobian,
                                                 const Joints& position, const Twist& twist) noexcept {
  const std::size_t count = arm_.axes.size();
  const double per_length = 1 / arm_.length;
  for (std::size_t k = 0; k < count; ++k) columns_[k] = six_of(jacobian[k], per_length);
  const Six wanted = six_of(twist, per_length);
  if (count == 6) return solve(std::integral_constant<std::size_t, 6>{}, placement, position, wanted);
  if (count == 7) return solve(std::integral_constant<std::size_t, 7>{}, placement, position, wanted);
  return solve(count, placement, position, wanted);
}

Joints InverseJacobian::self_motion(std::size_t joint) const noexcept {
  const std::size_t count = arm_.axes.size();
  Joints motion{};
  if (regular_) {
    const Joints moving_the_tip = solve_regular(count, columns_[joint]);
    for (std::size_t k = 0; k < count; ++k) motion[k] = (k == joint ? 1 : 0) - moving_the_tip[k];
    return motion;
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Joints& direction = memory_.directions[i];
    for (std::size_t k = 0; squares_[i] < null_squared && k < count; ++k) motion[k] += direction[k] * direction[joint];
  }
  return motion;
}

}  // namespace linegate::guard
