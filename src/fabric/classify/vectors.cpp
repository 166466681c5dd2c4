#include "fabric/classify/vectors.hpp"

#include <Eigen/Core>

namespace linegate::classify {
namespace {

template <class Float>
auto mapped(std::span<Float> values) {
  using Vector = std::conditional_t<std::is_const_v<Float>, const Eigen::VectorXf, Eigen::VectorXf>;
  return Eigen::Map<Vector>{values.data(), static_cast<Eigen::Index>(values.size())};
}

}  // namespace

float dot(std::span<const float> left, std::span<const float> right) noexcept {
  return mapped(left).dot(mapped(right));
}

void add_scaled(std::span<float> sum, std::span<const float> term, float factor) noexcept {
  mapped(sum) += factor * mapped(term);
}

void normalise(std::span<float> vector) noexcept { mapped(vector).normalize(); }

}  // namespace linegate::classify
