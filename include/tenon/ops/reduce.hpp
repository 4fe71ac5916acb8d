#pragma once

#include "tenon/ndarray.hpp"

// Each removes the given axes from the shape: `mean(x, {.axes = {2, 3}})` turns [N, C, H, W] into
// [N, C], and `sum(x)` gives an array of rank 0.

namespace tenon {

struct ReduceOptions {
  Dims axes = {};          ///< All of them if empty. Negative ones count from the end.
  bool keep_dims = false;  ///< Keeps the reduced axes, with size 1.
};

struct ArgReduceOptions {
  Dims axes = {};  ///< All of them if empty. Over several, positions count in row-major order.
  bool keep_dims = false;
  bool last = false;  ///< Of equal elements, picks the last rather than the first.
};

/// The sum, 0 of no elements. Bool and integers other than u64 give i64.
TENON_API NDArray sum(const NDArray& x, const ReduceOptions& options = {}, const Output& out = {});

/// The mean of a floating array, NaN of no elements.
TENON_API NDArray mean(const NDArray& x, const ReduceOptions& options = {}, const Output& out = {});

/// The product, 1 of no elements. Bool and integers other than u64 give i64.
TENON_API NDArray prod(const NDArray& x, const ReduceOptions& options = {}, const Output& out = {});

/// The largest element, or NaN if there is one; of no elements, the dtype's lowest value.
TENON_API NDArray max(const NDArray& x, const ReduceOptions& options = {}, const Output& out = {});

/// The smallest element, or NaN if there is one; of no elements, the dtype's highest value.
TENON_API NDArray min(const NDArray& x, const ReduceOptions& options = {}, const Output& out = {});

/// log(sum(exp(x))) of a floating array, without overflow.
TENON_API NDArray logsumexp(const NDArray& x, const ReduceOptions& options = {},
                            const Output& out = {});

/// Whether some element is not zero, as bool.
TENON_API NDArray any(const NDArray& x, const ReduceOptions& options = {}, const Output& out = {});

/// Whether no element is zero, as bool.
TENON_API NDArray all(const NDArray& x, const ReduceOptions& options = {}, const Output& out = {});

/// The i64 position of the largest element, where NaN beats every number.
TENON_API NDArray argmax(const NDArray& x, const ArgReduceOptions& options = {},
                         const Output& out = {});

/// The i64 position of the smallest element, where NaN beats every number.
TENON_API NDArray argmin(const NDArray& x, const ArgReduceOptions& options = {},
                         const Output& out = {});

// The same along one axis, as in `sum(x, 1)`.
template <detail::Integer Axis>
NDArray sum(const NDArray& x, Axis axis, bool keep_dims = false) {
  return sum(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <detail::Integer Axis>
NDArray mean(const NDArray& x, Axis axis, bool keep_dims = false) {
  return mean(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <detail::Integer Axis>
NDArray prod(const NDArray& x, Axis axis, bool keep_dims = false) {
  return prod(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <detail::Integer Axis>
NDArray max(const NDArray& x, Axis axis, bool keep_dims = false) {
  return max(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <detail::Integer Axis>
NDArray min(const NDArray& x, Axis axis, bool keep_dims = false) {
  return min(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <detail::Integer Axis>
NDArray logsumexp(const NDArray& x, Axis axis, bool keep_dims = false) {
  return logsumexp(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <detail::Integer Axis>
NDArray any(const NDArray& x, Axis axis, bool keep_dims = false) {
  return any(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <detail::Integer Axis>
NDArray all(const NDArray& x, Axis axis, bool keep_dims = false) {
  return all(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <detail::Integer Axis>
NDArray argmax(const NDArray& x, Axis axis, bool keep_dims = false) {
  return argmax(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}
template <detail::Integer Axis>
NDArray argmin(const NDArray& x, Axis axis, bool keep_dims = false) {
  return argmin(x, {.axes = {static_cast<int64_t>(axis)}, .keep_dims = keep_dims});
}

/// Undoes a broadcast from `shape` by summing, and gives x itself if it has that shape.
TENON_API NDArray sum_to(const NDArray& x, const Shape& shape);

}  // namespace tenon
