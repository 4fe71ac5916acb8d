#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

struct CumsumOptions {
  bool exclusive = false;  ///< Leaves each element out of its own sum.
  bool reverse = false;    ///< Sums from the far end.
};

/// The running sums of x along `axis`, in its shape and dtype. Integers wrap.
TENON_API NDArray cumsum(const NDArray& x, int64_t axis, const CumsumOptions& options = {},
                         const Output& out = {});

/// The running products of x along `axis`, in its shape and dtype. Integers wrap.
TENON_API NDArray cumprod(const NDArray& x, int64_t axis, const CumsumOptions& options = {},
                          const Output& out = {});

/// The logarithms of the running sums of exp(x) along `axis`, for a floating x. Nothing overflows
/// on the way.
TENON_API NDArray logcumsumexp(const NDArray& x, int64_t axis, const CumsumOptions& options = {},
                               const Output& out = {});

}  // namespace tenon
