#include "ops/quantized_layers.hpp"

#include <cmath>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

/// The sizes that all layers have.
struct LayerSizes {
  Shape y;
  int64_t channels;
  int64_t terms;
};

Descs infer_layer(const OpNames& names, DescSpan in, const LayerSizes& sizes,
                  const Activation& activation) {
  const Desc& x = in[slot::x];
  const Desc& residual = in[slot::residual];
  require_bytes(names, in, slot::weight);
  require(is_byte(x.dtype) || (!in[slot::x_scale] && !in[slot::x_zero_point]),
          "an f32 x takes no scale or zero point");
  require_grid(names, in, slot::x_scale, x.dtype);
  require_grid(names, in, slot::weight_scale, in[slot::weight].dtype, sizes.channels);
  require_dtype(in[slot::bias], "bias", DType::f32);
  require_shape(in[slot::bias], "bias", {sizes.channels});
  require_shape(residual, "residual", sizes.y);
  if (in[slot::residual_scale] || in[slot::residual_zero_point]) {
    require(residual && is_byte(residual.dtype),
            "residual_scale and residual_zero_point need a residual of u8 or i8");
    require_grid(names, in, slot::residual_scale, residual.dtype);
  } else {
    require_dtype(residual, "a residual without a scale", DType::f32);
  }
  require(in[slot::y_scale] || !in[slot::y_zero_point], "y_zero_point needs a y_scale");
  require_grid(names, in, slot::y_scale, quantized_dtype(in[slot::y_zero_point]));
  require(in[slot::inner_scale] || !in[slot::inner_zero_point],
          "inner_zero_point needs an inner_scale");
  require_grid(names, in, slot::inner_scale, quantized_dtype(in[slot::inner_zero_point]));
  require(
      !in[slot::inner_scale] || (is_byte(x.dtype) && in[slot::residual_scale] &&
                                 in[slot::y_scale] && only_bounds(activation)),
      "inner_scale needs 8-bit x, a residual_scale, a y_scale, and relu, clip or no activation");

  if (is_byte(x.dtype) && !in[slot::x_scale] && !in[slot::weight_scale]) {
    require(!in[slot::bias] && !residual && !in[slot::y_scale] && !activation,
            "without x_scale or weight_scale it gives i32 sums, and takes only zero points");
    return {{sizes.y, DType::i32}};
  }
  require(!is_byte(x.dtype) || sizes.terms <= most_quantized_terms, "a sum of ", sizes.terms,
          " products could overflow 32 bits; at most ", most_quantized_terms, " are safe");
  return {{sizes.y, in[slot::y_scale] ? quantized_dtype(in[slot::y_zero_point]) : DType::f32}};
}

/// The sums of a reference. Doubles hold those of integers exactly.
class Sums {
 public:
  Sums(Inputs in, const Values& y) : in_(in), y_(y), sums_(static_cast<double*>(y.data)) {}

  void add_product(int64_t y, int64_t x, int64_t weight, int64_t channel) const {
    sums_[y] += centred(slot::x, x, slot::x_zero_point, 0) *
                centred(slot::weight, weight, slot::weight_zero_point, channel);
  }

  /// The channel changes after every `plane` elements.
  void finish(int64_t channels, int64_t plane, const Activation& activation) const {
    for (int64_t i = 0; i < y_.size; ++i) {
      const int64_t channel = i / plane % channels;
      double value =
          sums_[i] * scale_at(in_[slot::x_scale]) * scale_at(in_[slot::weight_scale], channel);
      if (in_[slot::bias]) value += in_[slot::bias][channel];
      if (in_[slot::inner_scale]) value = on_inner_grid(value);
      if (in_[slot::residual]) {
        value += centred(slot::residual, i, slot::residual_zero_point, 0) *
                 scale_at(in_[slot::residual_scale]);
      }
      write(i, activation(value));
    }
  }

 private:
  double centred(size_t input, int64_t position, size_t zero_point, int64_t channel) const {
    return in_[input].number(position) -
           static_cast<double>(zero_point_at(in_[zero_point], channel));
  }

  double on_inner_grid(double value) const {
    const Values& zero_point = in_[slot::inner_zero_point];
    const int64_t zero = zero_point_at(zero_point);
    const double scale = scale_at(in_[slot::inner_scale]);
    const int64_t integer =
        quantized(value, scale, zero, zero_point ? zero_point.dtype : DType::u8);
    return static_cast<double>(integer - zero) * scale;
  }

  void write(int64_t i, double value) const {
    if (y_.is_real()) {
      y_[i] = value;
    } else if (y_.dtype == DType::i32) {
      y_.integer(i) = static_cast<int32_t>(static_cast<int64_t>(value));
    } else {
      y_.integer(i) = quantized(value, scale_at(in_[slot::y_scale]),
                                zero_point_at(in_[slot::y_zero_point]), y_.dtype);
    }
  }

  Inputs in_;
  const Values& y_;
  double* sums_;
};

Rounding layer_rounding(Inputs in, int64_t terms) {
  if (in[slot::inner_scale]) {
    // A tie of the inner rounding moves y by one inner step.
    return {.slack = 1 + std::fabs(scale_at(in[slot::inner_scale]) / scale_at(in[slot::y_scale]))};
  }
  if (in[slot::y_scale]) return {.slack = 1};
  const bool is_real = in[slot::x].is_real();
  if (!is_real && !in[slot::x_scale] && !in[slot::weight_scale]) return {};
  const auto largest = [&](size_t i) { return in[i] ? largest_magnitude(in[i]) : 0; };
  const double addends =
      largest(slot::bias) + (in[slot::residual_scale] ? UINT8_MAX * largest(slot::residual_scale)
                                                      : largest(slot::residual));
  if (!is_real) return {.terms = 2, .magnitude = 1 + addends};
  const double weight = UINT8_MAX * (in[slot::weight_scale] ? largest(slot::weight_scale) : 1);
  const double products = std::sqrt(terms) * typical_magnitude(in[slot::x]) * weight;
  return {.terms = static_cast<double>(terms), .magnitude = 1 + addends + products};
}

Arrays inputs_of(const NDArray& x, const NDArray& weight, const Quantization& q) {
  return {x,
          weight,
          q.x_scale,
          q.x_zero_point,
          q.weight_scale,
          q.weight_zero_point,
          q.bias,
          q.residual,
          q.residual_scale,
          q.residual_zero_point,
          q.y_scale,
          q.y_zero_point};
}

}  // namespace

Descs QuantizedConv::infer(DescSpan in) const {
  const ConvGeometry sizes = geometry(in);
  require_bytes(names, in, slot::x);
  return infer_layer(names, in, {sizes.output_shape(), sizes.out_channels, sizes.terms()},
                     activation);
}

void QuantizedConv::reference(Inputs in, Outputs out) const {
  const ConvGeometry sizes(in[0].shape, in[1].shape, options);
  const Sums sums(in, out[0]);
  for_each_run(sizes, [&](const ConvRun& run) {
    const int64_t channel = run.weight / sizes.terms();
    for (int64_t i = 0; i < run.count; ++i)
      sums.add_product(run.y + i, run.x + i * run.x_step, run.weight, channel);
  });
  sums.finish(sizes.out_channels, sizes.output.product(), activation);
}

Rounding QuantizedConv::rounding(Inputs in) const {
  return layer_rounding(in, in[1].shape.slice(1).product());
}

double QuantizedConv::flops(DescSpan in, DescSpan out) const {
  return 2.0 * out[0].size() * geometry(in).terms();
}

Descs QuantizedLinear::infer(DescSpan in) const {
  const Desc& x = in[0];
  const Desc& weight = in[1];
  require(is_byte(x.dtype) || x.dtype == DType::f32, "x must be u8, i8 or f32, but is ", x.dtype);
  require_rank(x, "x", 1, max_rank);
  require_rank(weight, "weight", 2, 2);
  require(x.shape.back() == weight.shape[1], "weight ", weight.shape, " needs ", weight.shape[1],
          " input features, but x ", x.shape, " has ", x.shape.back());
  Shape y = x.shape;
  y.back() = weight.shape[0];
  return infer_layer(names, in, {y, y.back(), weight.shape[1]}, activation);
}

void QuantizedLinear::reference(Inputs in, Outputs out) const {
  const int64_t features = in[1].shape[0];
  const int64_t terms = in[1].shape[1];
  const Sums sums(in, out[0]);
  for (int64_t i = 0; i < out[0].size; ++i) {
    for (int64_t k = 0; k < terms; ++k)
      sums.add_product(i, i / features * terms + k, i % features * terms + k, i % features);
  }
  sums.finish(features, 1, activation);
}

Rounding QuantizedLinear::rounding(Inputs in) const { return layer_rounding(in, in[1].shape[1]); }

double QuantizedLinear::flops(DescSpan in, DescSpan out) const {
  return 2.0 * out[0].size() * in[1].shape[1];
}

Descs QuantizedMatmul::infer(DescSpan in) const {
  const MatmulGeometry sizes = Matmul::geometry(in);
  require_bytes(names, in, slot::x);
  return infer_layer(names, in, {sizes.output_shape, sizes.columns, sizes.terms}, activation);
}

void QuantizedMatmul::reference(Inputs in, Outputs out) const {
  const MatmulGeometry sizes(in[0].shape, in[1].shape);
  const Dims x_strides = sizes.left({in[0].shape, in[0].dtype}).batch_strides;
  const Dims weight_strides = sizes.right({in[1].shape, in[1].dtype}).batch_strides;
  const int64_t size = sizes.rows * sizes.columns;
  const Sums sums(in, out[0]);
  for_each_index(sizes.batch, [&](const Dims& index, int64_t matrix) {
    for (int64_t i = 0; i < size; ++i) {
      const int64_t column = i % sizes.columns;
      const int64_t x = offset_of(index, x_strides) + i / sizes.columns * sizes.terms;
      const int64_t weight = offset_of(index, weight_strides) + column;
      for (int64_t k = 0; k < sizes.terms; ++k)
        sums.add_product(matrix * size + i, x + k, weight + k * sizes.columns, column);
    }
  });
  sums.finish(sizes.columns, 1, activation);
}

Rounding QuantizedMatmul::rounding(Inputs in) const {
  return layer_rounding(in, in[0].shape.back());
}

double QuantizedMatmul::flops(DescSpan in, DescSpan out) const {
  return 2.0 * out[0].size() * in[0].shape.back();
}

NDArray quantized_conv(const NDArray& x, const NDArray& weight, const Quantization& quantization,
                       const ConvOptions& options, const Output& out) {
  return apply(QuantizedConv{options}, inputs_of(x, weight, quantization), out);
}

NDArray quantized_linear(const NDArray& x, const NDArray& weight, const Quantization& quantization,
                         const Output& out) {
  return apply(QuantizedLinear{}, inputs_of(x, weight, quantization), out);
}

NDArray quantized_matmul(const NDArray& x, const NDArray& weight, const Quantization& quantization,
                         const Output& out) {
  return apply(QuantizedMatmul{}, inputs_of(x, weight, quantization), out);
}

}  // namespace tenon
