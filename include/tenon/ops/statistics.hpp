#pragma once

#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"

// bf16 and f16 are computed in f32, and rounded once.

namespace tenon {

struct VarianceOptions {
  Dims axes = {};  ///< All of them if empty.
  bool keep_dims = false;
  /// The squares are divided by their count less this. 1 is PyTorch's default, and 0 NumPy's.
  double correction = 1;
};

/// The variance of a floating array.
TENON_API NDArray var(const NDArray& x, const VarianceOptions& options = {});

/// The standard deviation of a floating array. Its gradient is 0 where it is 0.
TENON_API NDArray std(const NDArray& x, const VarianceOptions& options = {});

struct NormOptions {
  Dims axes = {};  ///< All of them if empty.
  bool keep_dims = false;
  /// An infinity gives the largest or the smallest magnitude, and 0 counts what is not 0.
  double p = 2;
};

/// sum(abs(x) ^ p) ^ (1 / p) of a floating array. Its gradient is 0 at 0.
TENON_API NDArray norm(const NDArray& x, const NormOptions& options = {});

enum class MatrixNorm : uint8_t {
  frobenius,
  nuclear,      ///< The sum of the singular values, which has no gradient.
  spectral,     ///< The largest of them, likewise.
  column_sums,  ///< The largest sum of the magnitudes in a column, which is the 1-norm.
  row_sums,     ///< The same for rows, which is the infinity norm.
};

/// The norms [...] of floating matrices x [..., M, N].
TENON_API NDArray matrix_norm(const NDArray& x, MatrixNorm kind = MatrixNorm::frobenius);

/// The number of elements that are not zero, as i64.
TENON_API NDArray count_nonzero(const NDArray& x, const ReduceOptions& options = {});

struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;  ///< Two NaN are close.
};

/// Whether abs(a - b) <= atol + rtol * abs(b), as bool. An infinity is close only to itself.
TENON_API NDArray isclose(const Operand& a, const Operand& b, const CloseOptions& options = {});

/// Whether `isclose` holds for every element.
TENON_API bool allclose(const Operand& a, const Operand& b, const CloseOptions& options = {});

// The same along one axis.
template <std::integral Axis>
NDArray var(const NDArray& x, Axis axis, bool keep_dims = false) {
  return tenon::var(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <std::integral Axis>
NDArray std(const NDArray& x, Axis axis, bool keep_dims = false) {
  return tenon::std(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <std::integral Axis>
NDArray norm(const NDArray& x, Axis axis, bool keep_dims = false) {
  return tenon::norm(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <std::integral Axis>
NDArray count_nonzero(const NDArray& x, Axis axis, bool keep_dims = false) {
  return tenon::count_nonzero(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}

}  // namespace tenon
