#pragma once

#include "tenon/ndarray.hpp"

// All arrays of a call are floating, and have one shape and dtype.

namespace tenon {

/// Exponentiates x and normalises along `axis`, so that each slice sums to one.
TENON_API NDArray softmax(const NDArray& x, int64_t axis = -1, const Output& out = {});

/// The logarithm of `softmax`, computed without its underflow.
TENON_API NDArray log_softmax(const NDArray& x, int64_t axis = -1, const Output& out = {});

/// The gradient of `softmax` at its input, from dy and its output y.
TENON_API NDArray softmax_backward(const NDArray& dy, const NDArray& y, int64_t axis = -1,
                                   const Output& out = {});

/// The gradient of `log_softmax` at its input, from dy and its output y.
TENON_API NDArray log_softmax_backward(const NDArray& dy, const NDArray& y, int64_t axis = -1,
                                       const Output& out = {});

}  // namespace tenon
