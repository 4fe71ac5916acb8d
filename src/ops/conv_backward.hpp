#pragma once

#include "ops/conv.hpp"

// Both operators report the geometry of the forward convolution.

namespace tenon {

/// For reference kernels: adds each product of y and the weight to the x that it came from.
void add_conv_transposed(const ConvGeometry& geometry, const Values& y, const Values& weight,
                         const Values& x);

/// The gradient of a convolution's x.
struct ConvBackwardData {
  static constexpr OpNames names{
      .op = "conv_backward_data",
      .inputs = "dy weight",
      .outputs = "dx",
      .attributes = "stride padding padding_end dilation groups x_shape"};
  ConvOptions options;
  Shape x_shape;

  ConvGeometry geometry(DescSpan in) const { return {x_shape, in[1].shape, options}; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

/// The gradients of a convolution's weight and bias. A call may want either alone.
struct ConvBackwardWeights {
  static constexpr OpNames names{
      .op = "conv_backward_weights",
      .inputs = "dy x",
      .outputs = "dweight dbias",
      .attributes = "stride padding padding_end dilation groups weight_shape"};
  ConvOptions options;
  Shape weight_shape;

  ConvGeometry geometry(DescSpan in) const { return {in[1].shape, weight_shape, options}; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

}  // namespace tenon
