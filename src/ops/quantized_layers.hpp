#pragma once

#include "ops/conv.hpp"
#include "ops/matmul.hpp"
#include "ops/quantize.hpp"

// Each layer computes activation(products * x_scale * weight_scale + bias + residual), and
// quantises that if it has a y_scale. The products are those of the integers less their zero
// points. With an inner_scale, what comes before the residual is first quantised and dequantised,
// as in a layer that a quantized_add follows.

namespace tenon {

inline constexpr NameList quantized_inputs =
    "x weight x_scale? x_zero_point? weight_scale? weight_zero_point? bias? residual? "
    "residual_scale? residual_zero_point? y_scale? y_zero_point? inner_scale? inner_zero_point?";

/// The positions of those inputs.
namespace slot {
enum : uint8_t {
  x,
  weight,
  x_scale,
  x_zero_point,
  weight_scale,
  weight_zero_point,
  bias,
  residual,
  residual_scale,
  residual_zero_point,
  y_scale,
  y_zero_point,
  inner_scale,
  inner_zero_point,
  count
};
}  // namespace slot

/// The longest sum that cannot overflow 32 bits. A longer one is allowed only with an i32 result,
/// which wraps.
inline constexpr int64_t most_quantized_terms = INT32_MAX / (255 * 255);

struct QuantizedConv {
  static constexpr OpNames names{
      "quantized_conv", quantized_inputs, "y",
      "stride padding padding_end dilation groups activation alpha beta"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::image};
  ConvOptions options;
  Activation activation;

  ConvGeometry geometry(DescSpan in) const { return {in[0].shape, in[1].shape, options}; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

/// x may be f32, so that only the weight is compressed.
struct QuantizedLinear {
  static constexpr OpNames names{"quantized_linear", quantized_inputs, "y",
                                 "activation alpha beta"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  Activation activation;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

struct QuantizedMatmul {
  static constexpr OpNames names{"quantized_matmul", quantized_inputs, "y",
                                 "activation alpha beta"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  Activation activation;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

}  // namespace tenon
