#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

struct L2NormalizeOptions {
  int64_t axis = -1;
  double epsilon = 1e-12;  ///< The least divisor, so that zeros stay zeros.
};

/// Divides each slice of a floating x along an axis by its Euclidean length, keeping the shape.
TENON_API NDArray l2_normalize(const NDArray& x, const L2NormalizeOptions& options = {},
                               const Output& out = {});

}  // namespace tenon
