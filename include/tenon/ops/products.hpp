#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

/// The sums of products over the axes `a_axes` of a and `b_axes` of b, which pair up in order. The
/// result has the other axes of a, and then those of b.
TENON_API NDArray tensordot(const NDArray& a, const NDArray& b, const Dims& a_axes,
                            const Dims& b_axes);

/// The same over the last `count` axes of a and the first of b.
inline NDArray tensordot(const NDArray& a, const NDArray& b, int64_t count = 2) {
  if (count < 0) throw InvalidArgument("tensordot: the count of axes must be 0 or more");
  Dims last;
  Dims first;
  for (int64_t axis = 0; axis < count; ++axis) {
    last.push_back(axis - count);
    first.push_back(axis);
  }
  return tensordot(a, b, last, first);
}

/// The products [M, N] of each element of the vector a [M] with each of b [N].
TENON_API NDArray outer(const NDArray& a, const NDArray& b);

/// The sums [...] of a diagonal of the matrices x [..., M, N], in the dtype that `sum` gives.
TENON_API NDArray trace(const NDArray& x, int64_t offset = 0);

}  // namespace tenon
