#pragma once

#include "tenon/ndarray.hpp"

// Views share the storage of their input, whatever its layout. Negative axes count from the end.

namespace tenon {

/// The same elements in row-major order under another shape, in which one size may be -1.
///
/// Where no strides can express that, as after some transposes, it is a read-only copy.
TENON_API NDArray reshape(const NDArray& x, const Shape& shape);

/// Merges the axes from `first` to `last` into one: by default, [N, ...] becomes [N, rest].
TENON_API NDArray flatten(const NDArray& x, int64_t first = 1, int64_t last = -1);

/// Removes the given axes of size 1, or all of them.
TENON_API NDArray squeeze(const NDArray& x, const Dims& axes = {});

/// Adds axes of size 1 at the given positions of the result.
TENON_API NDArray unsqueeze(const NDArray& x, const Dims& axes);

/// Makes axis `order[i]` of x the result's axis i; with no order, reverses the axes.
TENON_API NDArray transpose(const NDArray& x, const Dims& order = {});

/// Exchanges two axes.
TENON_API NDArray swap_axes(const NDArray& x, int64_t first, int64_t second);

/// Every `step`-th element from `start` up to `stop` along `axis`, with Python's rules for negative
/// and excessive bounds. The step must be positive.
TENON_API NDArray slice(const NDArray& x, int64_t axis, int64_t start, int64_t stop,
                        int64_t step = 1);

/// The elements at `index` along `axis`, without that axis.
TENON_API NDArray select(const NDArray& x, int64_t axis, int64_t index);

/// Consecutive parts of x along `axis`, with the given sizes, which must add up to its own.
TENON_API Arrays split(const NDArray& x, const std::vector<int64_t>& sizes, int64_t axis = 0);

/// `count` equal parts of x along `axis`.
TENON_API Arrays split_evenly(const NDArray& x, int64_t count, int64_t axis = 0);

/// Repeats x along new leading axes and axes of size 1 to fill `shape`; read-only if it repeats.
TENON_API NDArray broadcast_to(const NDArray& x, const Shape& shape);

}  // namespace tenon
