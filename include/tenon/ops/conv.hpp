#pragma once

#include <concepts>

#include "tenon/ops/layer_gradients.hpp"

namespace tenon {

/// Each list has one value per spatial axis, or one for all, or none for the default.
struct ConvOptions {
  Dims stride = {};       ///< 1 by default.
  Dims padding = {};      ///< Zeros on both sides; 0 by default.
  Dims padding_end = {};  ///< Overrides `padding` on the far side.
  Dims dilation = {};     ///< 1 by default.
  int64_t groups = 1;
};

/// Convolves x [N, C, spatial...] with weight [M, C / groups, kernel...] and adds bias [M], which
/// gives [N, M, spatial...], for one to three spatial axes.
TENON_API NDArray conv(const NDArray& x, const NDArray& weight, const NDArray& bias,
                       const ConvOptions& options, const Output& out = {});
TENON_API NDArray conv(const NDArray& x, const NDArray& weight, const ConvOptions& options = {},
                       const Output& out = {});

// A template, so that a third argument of `{}` means the options.
NDArray conv(const NDArray& x, const NDArray& weight, const std::same_as<NDArray> auto& bias) {
  return conv(x, weight, bias, ConvOptions{});
}

/// The gradients of `conv`'s x, weight and bias, from dy, that of its result [N, M, spatial...].
TENON_API LayerGradients conv_backward(const NDArray& dy, const NDArray& x, const NDArray& weight,
                                       const ConvOptions& options = {},
                                       const LayerGradientOutputs& out = {});

}  // namespace tenon
