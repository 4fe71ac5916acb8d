#pragma once

#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"

// These take any dtype. Equal elements keep their order, and NaN counts as larger than any number.

namespace tenon {

struct SortOptions {
  int64_t axis = -1;
  bool descending = false;
};

/// The elements of x in order along an axis.
TENON_API NDArray sort(const NDArray& x, const SortOptions& options = {});

/// The i64 positions along an axis that would sort x.
TENON_API NDArray argsort(const NDArray& x, const SortOptions& options = {});

/// The distinct elements of x as a rising vector. Each NaN counts as distinct.
///
/// Its shape depends on the values, so a function that calls it cannot be traced.
TENON_API NDArray unique(const NDArray& x);

struct UniqueResult {
  NDArray values;
  NDArray indices;          ///< Where each value first stands in x, in row-major order.
  NDArray inverse_indices;  ///< In the shape of x: where each element stands in `values`.
  NDArray counts;
};

/// As `unique`, with i64 positions and counts.
TENON_API UniqueResult unique_all(const NDArray& x);

/// Where a value goes among the elements that equal it.
enum class Side : uint8_t { left, right };

/// The i64 positions at which `values` would go into the rising rows of `sorted`, in the shape of
/// `values`. That may be any for sorted [N], and is [A..., M] for sorted [A..., N].
TENON_API NDArray searchsorted(const NDArray& sorted, const Operand& values, Side side = Side::left,
                               const Output& out = {});

struct BincountOptions {
  NDArray weights = {};   ///< One for each element. They are summed in place of ones.
  int64_t minlength = 0;  ///< The least length of the result.
};

/// How often each of 0, 1, ... stands in a vector of integers that are not negative, as i64.
///
/// Its shape depends on the values, so a function that calls it cannot be traced.
TENON_API NDArray bincount(const NDArray& x, const BincountOptions& options = {});

/// The middle element, and of two the lower, as in PyTorch. NaN if there is one, or no element.
TENON_API NDArray median(const NDArray& x, const ReduceOptions& options = {});

// The same along one axis.
template <detail::Integer Axis>
NDArray sort(const NDArray& x, Axis axis) {
  return sort(x, {.axis = static_cast<int64_t>(axis)});
}
template <detail::Integer Axis>
NDArray argsort(const NDArray& x, Axis axis) {
  return argsort(x, {.axis = static_cast<int64_t>(axis)});
}
template <detail::Integer Axis>
NDArray median(const NDArray& x, Axis axis, bool keep_dims = false) {
  return tenon::median(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}

}  // namespace tenon
