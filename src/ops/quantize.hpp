#pragma once

#include "core/shapes.hpp"
#include "ops/epilogue.hpp"
#include "ops/pool.hpp"
#include "runtime/operator/op.hpp"
#include "tenon/ops/quantized.hpp"

namespace tenon {

constexpr bool is_byte(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }

/// The dtype that a zero point gives a quantised result.
inline DType quantized_dtype(const Desc& zero_point) {
  return zero_point ? zero_point.dtype : DType::u8;
}

/// Rounds to even, adds the zero point and saturates. NaN becomes the lowest value.
int64_t to_grid(double steps, int64_t zero_point, DType dtype);
/// As ONNX, it takes x as an f32 and divides in f32, which decides on which side of a tie it falls.
int64_t quantized(double x, double scale, int64_t zero_point, DType dtype);

/// For references: an element of a scale or a zero point, which may have just one or be absent.
double scale_at(const Values& scale, int64_t position = 0);
int64_t zero_point_at(const Values& zero_point, int64_t position = 0);

/// Checks that input `index` is u8 or i8, if it is present.
void require_bytes(const OpNames& names, DescSpan in, size_t index);
/// Checks the scale at `index` and the zero point after it, which belong to integers of `dtype`
/// and have one value or `channels`.
void require_grid(const OpNames& names, DescSpan in, size_t index, DType dtype,
                  int64_t channels = 1);

/// Which scale belongs to which element of a row-major array.
struct AffineGeometry {
  /// Throws unless the shapes of "x scale zero_point?" fit each other.
  AffineGeometry(DescSpan in, const AffineOptions& options);
  AffineGeometry(const Shape& x, const Shape& scale, const AffineOptions& options);

  int64_t scale_position(int64_t position) const;

  bool is_per_tensor;
  int64_t block_size;
  AxisSplit split{1, 1, 1};
};

struct QuantizeAffine {
  static constexpr OpNames names{"quantize_affine", "x scale zero_point?", "y", "axis block_size"};
  AffineOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

struct DequantizeAffine {
  static constexpr OpNames names{"dequantize_affine", "x scale zero_point?", "y",
                                 "axis block_size"};
  AffineOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

struct DynamicQuantize {
  static constexpr OpNames names{"dynamic_quantize", "x", "y scale zero_point"};

  /// The scale and the zero point for low <= 0 <= high, which are NaN if an element is not finite.
  static std::pair<float, uint8_t> grid_for(float low, float high);

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

/// y = quantised activation(a + b), where the activation is a ReLU or a clip. Without b, it takes a
/// to another scale.
struct QuantizedAdd {
  static constexpr OpNames names{
      "quantized_add", "a a_scale a_zero_point? b? b_scale? b_zero_point? y_scale? y_zero_point?",
      "y", "activation alpha beta"};
  Activation activation;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs /*in*/) const { return {.slack = 1}; }
};

/// The quantised average of each window of 8-bit x; with no kernel, of each whole channel.
struct QuantizedAvgPool {
  static constexpr OpNames names{
      "quantized_avg_pool", "x x_scale x_zero_point? y_scale? y_zero_point?", "y", pool_attributes};
  PoolOptions options;

  PoolGeometry geometry(DescSpan in) const {
    return options.kernel.empty() ? PoolGeometry::adaptive(in[0].shape, {})
                                  : PoolGeometry::sliding(in[0].shape, options);
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs /*in*/) const { return {.slack = 1}; }
};

/// Whether the activation only holds values within bounds, if it does anything.
constexpr bool only_bounds(const Activation& activation) {
  using Kind = Activation::Kind;
  return activation.kind == Kind::none || activation.kind == Kind::relu ||
         activation.kind == Kind::clip;
}

}  // namespace tenon
