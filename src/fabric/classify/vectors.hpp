#pragma once

#include <cmath>
#include <cstdint>
#include <span>

namespace linegate::classify {

/// Rounded down. IEEE 754 makes the root of so small a number exact enough to be the same everywhere.
inline std::int32_t whole_root(std::uint32_t square) noexcept {
  return static_cast<std::int32_t>(std::sqrt(static_cast<double>(square)));
}

[[nodiscard]] float dot(std::span<const float> left, std::span<const float> right) noexcept;
/// sum += factor * term
void add_scaled(std::span<float> sum, std::span<const float> term, float factor) noexcept;
/// To length 1, unless it is zero.
void normalise(std::span<float> vector) noexcept;

}  // namespace linegate::classify
