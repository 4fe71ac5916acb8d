#pragma once

#include "ops/conv.hpp"
#include "tenon/ops/deconv.hpp"

namespace tenon {

/// y = activation(x deconvolved with weight + bias + residual). The compiler fuses the last.
struct Deconv {
  static constexpr OpNames names{
      .op = "deconv",
      .inputs = "x weight bias? residual?",
      .outputs = "y",
      .attributes =
          "stride padding padding_end output_padding dilation groups activation alpha beta",
      .saved = "x weight"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::product,
                                   .layouts = OpTraits::Layouts::image,
                                   .weights = "weight bias"};
  DeconvOptions options;
  Activation activation;

  /// The convolution whose data gradient this is: its input is y, and its output is x.
  ConvGeometry geometry(const Shape& x, const Shape& weight) const;
  ConvGeometry geometry(DescSpan in) const { return geometry(in[0].shape, in[1].shape); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

}  // namespace tenon
