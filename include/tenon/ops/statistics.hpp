#pragma once

#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"

// bf16 and f16 are computed in f32, and rounded once.

namespace tenon {

struct VarianceOptions {
  Dims axes = {};  ///< All of them if empty.
  /// The squares are divided by their count less this. 1 is PyTorch's default, and 0 NumPy's.
  double correction = 1;
  bool keep_dims = false;
};

/// The variance of a floating array.
TENON_API NDArray var(const NDArray& x, const VarianceOptions& options = {});

/// The standard deviation of a floating array. Its gradient is 0 where it is 0.
TENON_API NDArray std(const NDArray& x, const VarianceOptions& options = {});

struct NormOptions {
  /// An infinity gives the largest or the smallest magnitude, and 0 counts what is not 0.
  double p = 2;
  Dims axes = {};  ///< All of them if empty.
  bool keep_dims = false;
};

/// sum(abs(x) ^ p) ^ (1 / p) of a floating array. Its gradient is 0 at 0.
TENON_API NDArray norm(const NDArray& x, const NormOptions& options = {});

enum class MatrixNorm : uint8_t {
  frobenius,
  nuclear,      ///< The sum of the singular values.
  spectral,     ///< The largest of them.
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

/// `std` under a name that `using namespace tenon` does not make ambiguous.
inline NDArray stddev(const NDArray& x, const VarianceOptions& options = {}) {
  return tenon::std(x, options);
}

// The same along one axis.
template <detail::Integer Axis>
NDArray var(const NDArray& x, Axis axis) {
  return tenon::var(x, {.axes = {static_cast<int64_t>(axis)}});
}
template <detail::Integer Axis>
NDArray std(const NDArray& x, Axis axis) {
  return tenon::std(x, {.axes = {static_cast<int64_t>(axis)}});
}
template <detail::Integer Axis>
NDArray stddev(const NDArray& x, Axis axis) {
  return tenon::stddev(x, {.axes = {static_cast<int64_t>(axis)}});
}
template <detail::Integer Axis>
NDArray count_nonzero(const NDArray& x, Axis axis) {
  return tenon::count_nonzero(x, {.axes = {static_cast<int64_t>(axis)}});
}

}  // namespace tenon
