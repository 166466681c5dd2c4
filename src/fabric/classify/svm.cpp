#include "fabric/classify/svm.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "fabric/classify/vectors.hpp"

namespace linegate::classify {
namespace {

constexpr float tolerance = 0.05F;
constexpr int sweeps_max = 200;
// Points that are well clear of the boundary are set aside, and looked at again this many times.
constexpr int recalls_max = 3;

class Descent {
 public:
  Descent(std::span<const Point> points, std::uint32_t of_class, std::size_t sparse_features)
      : weights(points.front().dense.size() + sparse_features),
        points_(points),
        class_(of_class),
        duals_(points.size()) {}

  /// Improves the weights for one point. Returns the slope of the loss there, which is positive if the point is clear.
  float step(std::size_t i) {
    const Point& point = points_[i];
    const auto dense = std::span{weights}.first(point.dense.size());
    const auto sparse = std::span{weights}.subspan(point.dense.size());
    float sparse_sum = 0;
    for (const auto feature : point.sparse) sparse_sum += sparse[feature];
    const float vote = dot(dense, point.dense) + sparse_sum * point.sparse_value;
    const float side = point.of_class == class_ ? 1 : -1;
    const float softness = 0.5F / point.cost;
    const float slope = side * (vote - 1) - 1 + duals_[i] * softness;
    if (duals_[i] == 0 && slope >= 0) return slope;

    // The dense part has unit length.
    const float squared = 1 + static_cast<float>(point.sparse.size()) * point.sparse_value * point.sparse_value;
    const float dual = std::max(0.0F, duals_[i] - slope / (squared + softness));
    const float change = (dual - std::exchange(duals_[i], dual)) * side;
    add_scaled(dense, point.dense, change);
    for (const auto feature : point.sparse) sparse[feature] += change * point.sparse_value;
    return -std::abs(slope);
  }

  std::vector<float> weights;

 private:
  std::span<const Point> points_;
  std::uint32_t class_;
  std::vector<float> duals_;
};

}  // namespace

std::vector<float> separate(std::span<const Point> points, std::uint32_t of_class, std::size_t sparse_features) {
  Descent descent{points, of_class, sparse_features};
  std::minstd_rand random{of_class + 1};
  std::vector<std::uint32_t> active;
  for (std::uint32_t i = 0; i < points.size(); ++i) {
    if (points[i].of_class == of_class) active.push_back(i);
  }
  if (active.empty()) return std::move(descent.weights);

  for (int recall = 0;; ++recall) {
    for (int sweep = 0; sweep < sweeps_max; ++sweep) {
      std::ranges::shuffle(active, random);
      float worst = 0;
      std::erase_if(active, [&](std::uint32_t i) {
        const float slope = descent.step(i);
        worst = std::max(worst, -slope);
        return slope > 2 * tolerance;
      });
      if (worst < tolerance) break;
    }
    if (recall == recalls_max) return std::move(descent.weights);
    active.resize(points.size());
    std::iota(active.begin(), active.end(), 0);
  }
}

}  // namespace linegate::classify
