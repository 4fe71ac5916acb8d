#pragma once

#include "tenon/ops/layer_gradients.hpp"

namespace tenon {

/// Multiplies x [..., K] by the transpose of weight [M, K] and adds bias [M], which gives [..., M].
TENON_API NDArray linear(const NDArray& x, const NDArray& weight, const NDArray& bias = {},
                         const Output& out = {});

/// The gradients of `linear`'s x, weight and bias, from dy, that of its result [..., M].
TENON_API LayerGradients linear_backward(const NDArray& dy, const NDArray& x, const NDArray& weight,
                                         const LayerGradientOutputs& out = {});

/// The matrix products of a [..., M, K] and b [..., K, N], which give [..., M, N].
///
/// Leading axes broadcast. As in NumPy, a vector counts as one row of a or one column of b, and
/// the result lacks that axis. Integers wrap.
TENON_API NDArray matmul(const NDArray& a, const NDArray& b, const Output& out = {});

}  // namespace tenon
