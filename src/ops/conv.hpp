#pragma once

#include "core/function_ref.hpp"
#include "ops/epilogue.hpp"
#include "ops/window.hpp"
#include "runtime/operator/op.hpp"
#include "tenon/ops/conv.hpp"

namespace tenon {

/// The checked sizes of a convolution.
struct ConvGeometry {
  /// Throws unless x and weight fit each other and the options.
  ConvGeometry(const Shape& x, const Shape& weight, const ConvOptions& options);

  Shape input_shape() const { return Shape{batch, in_channels}.joined(input); }
  Shape output_shape() const { return Shape{batch, out_channels}.joined(output); }
  /// The products that each output element sums.
  int64_t terms() const { return in_channels / groups * window.kernel.product(); }
  /// The most products that an input element is part of.
  int64_t transposed_terms() const { return out_channels / groups * window.kernel.product(); }
  double multiply_adds() const { return 1.0 * output_shape().product() * terms(); }
  /// Whether some tap falls outside the input. It takes no part, whatever its weight.
  bool has_padding() const;

  int64_t batch;
  int64_t groups;
  int64_t in_channels;
  int64_t out_channels;
  Window window;
  Dims input;  ///< Spatial sizes.
  Dims output;
};

/// One weight's products along one row of the output: for i below `count`, element
/// `x + i * x_step` times element `weight` belongs to element `y + i`. Positions are row-major.
struct ConvRun {
  int64_t x;
  int64_t x_step;
  int64_t weight;
  int64_t y;
  int64_t count;
};

/// Visits every product of a convolution; the references of it and its gradients all follow.
void for_each_run(const ConvGeometry& geometry, FunctionRef<void(const ConvRun&)> visit);

/// y = activation(x convolved with weight + bias + residual). The compiler fuses the last two.
struct Conv {
  static constexpr OpNames names{
      .op = "conv",
      .inputs = "x weight bias? residual?",
      .outputs = "y",
      .attributes = "stride padding padding_end dilation groups activation alpha beta",
      .saved = "x weight"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::product,
                                   .layouts = OpTraits::Layouts::image,
                                   .weights = "weight bias"};
  ConvOptions options;
  Activation activation;

  ConvGeometry geometry(DescSpan in) const { return {in[0].shape, in[1].shape, options}; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

}  // namespace tenon
