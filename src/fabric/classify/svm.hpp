#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace linegate::classify {

/// One example as a linear model sees it: a dense part, then features that are either absent or `sparse_value`.
struct Point {
  std::span<const float> dense;
  std::vector<std::uint32_t> sparse;
  float sparse_value = 0;
  std::uint32_t of_class = 0;
  /// How much a miss on this example costs.
  float cost = 1;
};

/// Weights, dense then sparse, whose product is about 2 or more with the points of one class and 0 or less with the
/// others. There is no bias, so a text with no evidence gets no vote, and one class alone can be fitted.
///
/// This is a support vector machine with a squared hinge, solved by dual coordinate descent.
[[nodiscard]] std::vector<float> separate(std::span<const Point> points, std::uint32_t of_class,
                                          std::size_t sparse_features);

}  // namespace linegate::classify
