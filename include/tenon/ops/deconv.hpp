#pragma once

#include <concepts>

#include "tenon/ops/layer_gradients.hpp"

namespace tenon {

/// Each list has one value per spatial axis, or one for all, or none for the default.
struct DeconvOptions {
  Dims stride = {};          ///< 1 by default.
  Dims padding = {};         ///< Cut from both sides of the result; 0 by default.
  Dims padding_end = {};     ///< Overrides `padding` on the far side.
  Dims output_padding = {};  ///< Added on the far side; less than the stride or the dilation.
  Dims dilation = {};        ///< 1 by default.
  int64_t groups = 1;
};

/// The transposed convolution of x [N, C, spatial...] with weight [C, M / groups, kernel...], plus
/// bias [M], which gives [N, M, spatial...], for one to three spatial axes.
TENON_API NDArray deconv(const NDArray& x, const NDArray& weight, const NDArray& bias,
                         const DeconvOptions& options, const Output& out = {});
TENON_API NDArray deconv(const NDArray& x, const NDArray& weight, const DeconvOptions& options = {},
                         const Output& out = {});

// A template, so that a third argument of `{}` means the options.
NDArray deconv(const NDArray& x, const NDArray& weight, const std::same_as<NDArray> auto& bias) {
  return deconv(x, weight, bias, DeconvOptions{});
}

/// The gradients of `deconv`'s x, weight and bias, from dy, that of its result [N, M, spatial...].
TENON_API LayerGradients deconv_backward(const NDArray& dy, const NDArray& x, const NDArray& weight,
                                         const DeconvOptions& options = {},
                                         const LayerGradientOutputs& out = {});

}  // namespace tenon
