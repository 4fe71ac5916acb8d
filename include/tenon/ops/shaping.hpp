#pragma once

#include <optional>

#include "tenon/creation.hpp"

namespace tenon {

/// A view of x in which the axes `source` stand at `destination`, and the others keep their order.
TENON_API NDArray moveaxis(const NDArray& x, const Dims& source, const Dims& destination);

/// The views of x at each position along an axis, without that axis.
TENON_API Arrays unstack(const NDArray& x, int64_t axis = 0);

/// A copy of x whose elements have moved on along each axis, and come back in at its start. One
/// shift serves several axes. Without axes, the elements move in row-major order.
TENON_API NDArray roll(const NDArray& x, const Dims& shifts, const Dims& axes = {});

/// Each slice of x along an axis, `repeats` times in a row: one count for all, or one for each.
/// Without an axis, x is taken as a vector. This is PyTorch's `repeat_interleave`.
TENON_API NDArray repeat(const NDArray& x, const NDArray& repeats,
                         std::optional<int64_t> axis = {});

struct DiagonalOptions {
  int64_t offset = 0;  ///< 0 is the main one, 1 the next above.
  int64_t axis1 = 0;
  int64_t axis2 = 1;
};

/// The diagonals of the matrices along two axes, as a last axis in place of those. It is a view, or
/// a read-only copy if `reshape` cannot join the two.
TENON_API NDArray diagonal(const NDArray& x, const DiagonalOptions& options = {});

/// Square matrices [..., N + abs(offset), N + abs(offset)] of zeros, with x [..., N] on a diagonal.
TENON_API NDArray diag_embed(const NDArray& x, int64_t offset = 0);

// The same for plain numbers.
template <detail::Integer Source, detail::Integer Destination>
NDArray moveaxis(const NDArray& x, Source source, Destination destination) {
  return moveaxis(x, Dims{static_cast<int64_t>(source)}, Dims{static_cast<int64_t>(destination)});
}
template <detail::Integer Shift, detail::Integer... Axis>
  requires(sizeof...(Axis) <= 1)
NDArray roll(const NDArray& x, Shift shift, Axis... axis) {
  return roll(x, Dims{static_cast<int64_t>(shift)}, Dims{static_cast<int64_t>(axis)...});
}
template <detail::Integer Count>
NDArray repeat(const NDArray& x, Count repeats, std::optional<int64_t> axis = {}) {
  return repeat(x, full({}, static_cast<int64_t>(repeats), DType::i64), axis);
}

}  // namespace tenon
