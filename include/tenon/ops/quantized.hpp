#pragma once

#include "tenon/ops/conv.hpp"

// An integer q stands for the number (q - zero_point) * scale. Scales are f32. A zero point has the
// dtype of its integers, and is 0 if it is left out.

namespace tenon {

/// How a scale with more than one element spreads over an array.
struct AffineOptions {
  int64_t axis = 1;  ///< Along which it varies.
  /// With 0, the scale is a vector with one value per position of the axis. Otherwise it has the
  /// array's shape, but one value per this many positions of the axis.
  int64_t block_size = 0;
};

/// Rounds f32 x / scale to even, adds zero_point, and saturates to its dtype: u8 (the default), i8
/// or i32. NaN becomes the lowest value.
TENON_API NDArray quantize_affine(const NDArray& x, const NDArray& scale,
                                  const NDArray& zero_point = {}, const AffineOptions& options = {},
                                  const Output& out = {});

/// The f32 numbers (x - zero_point) * scale, for x of u8, i8 or i32.
TENON_API NDArray dequantize_affine(const NDArray& x, const NDArray& scale,
                                    const NDArray& zero_point = {},
                                    const AffineOptions& options = {}, const Output& out = {});

struct QuantizedArray {
  NDArray values;
  NDArray scale;
  NDArray zero_point;
};

/// Quantises f32 x to u8, with the scalar scale and zero point that just cover its elements and 0.
/// The scale is NaN if an element is not finite.
TENON_API QuantizedArray dynamic_quantize(const NDArray& x);

/// What a quantised layer takes besides x and its weight; each may be left out.
///
/// The result is quantised if there is a y_scale. Otherwise it is f32, or the i32 sums themselves
/// if x holds integers and neither it nor the weight has a scale.
struct Quantization {
  NDArray x_scale = {};  ///< One value, as are all but those of the weight.
  NDArray x_zero_point = {};
  NDArray weight_scale = {};       ///< One value, or one per output channel.
  NDArray weight_zero_point = {};  ///< Likewise.
  NDArray bias = {};               ///< f32, one per output channel.
  NDArray residual = {};           ///< Added to the result: f32, or 8-bit with a scale.
  NDArray residual_scale = {};
  NDArray residual_zero_point = {};
  NDArray y_scale = {};
  NDArray y_zero_point = {};
};

/// `conv` of 8-bit x [N, C, spatial...] and weight [M, C / groups, kernel...], with exact sums.
TENON_API NDArray quantized_conv(const NDArray& x, const NDArray& weight,
                                 const Quantization& quantization, const ConvOptions& options = {},
                                 const Output& out = {});

/// `linear` of 8-bit or f32 x [..., K] and an 8-bit weight [M, K].
TENON_API NDArray quantized_linear(const NDArray& x, const NDArray& weight,
                                   const Quantization& quantization, const Output& out = {});

/// `matmul` of 8-bit x [..., M, K] and weight [..., K, N], whose columns are the output channels.
TENON_API NDArray quantized_matmul(const NDArray& x, const NDArray& weight,
                                   const Quantization& quantization, const Output& out = {});

/// The quantised sum of 8-bit a and b, which have one shape and scalar scales.
TENON_API NDArray quantized_add(const NDArray& a, const NDArray& a_scale,
                                const NDArray& a_zero_point, const NDArray& b,
                                const NDArray& b_scale, const NDArray& b_zero_point,
                                const NDArray& y_scale, const NDArray& y_zero_point,
                                const Output& out = {});

}  // namespace tenon
