#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

struct TopKOptions {
  int64_t axis = -1;
  bool largest = true;  ///< False picks the smallest.
};

struct TopKResult {
  NDArray values;
  NDArray indices;  ///< i64 positions along the axis.
};

/// The k largest elements of x [A..., n, B...] along an axis, largest first, as [A..., k, B...].
/// Equal elements keep their order, and NaN counts as larger than any number.
TENON_API TopKResult top_k(const NDArray& x, int64_t k, const TopKOptions& options = {},
                           const Output& values = {}, const Output& indices = {});

}  // namespace tenon
