#pragma once

#include <cstddef>

namespace linegate::guard {

/// Factors a symmetric matrix in place, of which only the lower triangle is read.
/// Leaves the reciprocal of each pivot on the diagonal: all are positive just when the matrix is positive definite.
/// The elements may be `Pair`s, to do two at once.
template <class Matrix>
[[gnu::always_inline]] inline void factor_symmetric(Matrix& matrix, std::size_t size) noexcept {
  for (std::size_t k = 0; k < size; ++k) {
    matrix[k][k] = 1.0 / matrix[k][k];
    for (std::size_t i = k + 1; i < size; ++i) {
      const auto factor = matrix[i][k] * matrix[k][k];
      for (std::size_t j = k + 1; j <= i; ++j) matrix[i][j] -= factor * matrix[j][k];
    }
  }
}

/// Solves `matrix * x = values` in place, for a matrix that has been factored.
template <class Matrix, class Vector>
[[gnu::always_inline]] inline void solve_factored(const Matrix& matrix, Vector& values, std::size_t size) noexcept {
  for (std::size_t k = 0; k < size; ++k) {
    for (std::size_t i = k + 1; i < size; ++i) values[i] -= matrix[i][k] * matrix[k][k] * values[k];
  }
  for (std::size_t k = size; k-- > 0;) {
    for (std::size_t i = size; --i > k;) values[k] -= matrix[i][k] * values[i];
    values[k] *= matrix[k][k];
  }
}

template <class Matrix, class Vector>
[[gnu::always_inline]] inline void solve_symmetric(Matrix& matrix, Vector& values, std::size_t size) noexcept {
  factor_symmetric(matrix, size);
  solve_factored(matrix, values, size);
}

}  // namespace linegate::guard
