#include "ops/quantize.hpp"

#include <algorithm>
#include <cmath>

#include "ops/checks.hpp"
#include "ops/pool_windows.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

void require_affine_dtypes(DescSpan in, DType integers) {
  require_dtype(in[1], "scale", DType::f32);
  require(is_byte(integers) || integers == DType::i32,
          "the integers must be u8, i8 or i32, but are ", integers);
  require_dtype(in[2], "zero_point", integers);
}

}  // namespace

int64_t quantized(double x, double scale, int64_t zero_point, DType dtype) {
  return to_grid(static_cast<float>(x) / static_cast<float>(scale), zero_point, dtype);
}

int64_t to_grid(double steps, int64_t zero_point, DType dtype) {
  const double low = dtype == DType::u8 ? 0 : dtype == DType::i8 ? INT8_MIN : INT32_MIN;
  const double high = dtype == DType::u8 ? UINT8_MAX : -low - 1;
  const double shifted = std::nearbyint(steps) + static_cast<double>(zero_point);
  return static_cast<int64_t>(shifted > low ? std::min(shifted, high) : low);
}

double scale_at(const Values& scale, int64_t position) {
  return scale ? scale[scale.size == 1 ? 0 : position] : 1;
}

int64_t zero_point_at(const Values& zero_point, int64_t position) {
  return zero_point ? zero_point.integer(zero_point.size == 1 ? 0 : position) : 0;
}

void require_bytes(const OpNames& names, DescSpan in, size_t index) {
  require(!in[index] || is_byte(in[index].dtype), names.inputs[index], " must be u8 or i8, but is ",
          in[index].dtype);
}

void require_grid(const OpNames& names, DescSpan in, size_t index, DType dtype, int64_t channels) {
  require_dtype(in[index], names.inputs[index], DType::f32);
  require_bytes(names, in, index + 1);
  require_dtype(in[index + 1], names.inputs[index + 1], dtype);
  for (const size_t i : {index, index + 1}) {
    if (!in[i] || in[i].size() == 1 || in[i].shape == Shape{channels}) continue;
    fail(names.inputs[i], " must have one value", channels == 1 ? "" : text(" or ", channels),
         ", but has shape ", in[i].shape);
  }
}

AffineGeometry::AffineGeometry(const Shape& x, const Shape& scale, const AffineOptions& options)
    : is_per_tensor(scale.product() == 1), block_size(options.block_size) {
  require(block_size >= 0, "block_size must not be negative, but is ", block_size);
  if (is_per_tensor) return;
  const size_t axis = normalize_axis(options.axis, x.size());
  split = split_at(x, axis);
  Shape wanted = {x[axis]};
  if (block_size > 0) {
    wanted = x;
    wanted[axis] = ceil_div(x[axis], block_size);
  }
  require(scale == wanted, "x ", x, " with axis=", options.axis, " and block_size=", block_size,
          " needs one scale or ", wanted, ", but the scale has shape ", scale);
}

AffineGeometry::AffineGeometry(DescSpan in, const AffineOptions& options)
    : AffineGeometry(in[0].shape, in[1].shape, options) {
  if (!is_per_tensor || in[2].size() != 1) require_shape(in[2], "zero_point", in[1].shape);
}

int64_t AffineGeometry::scale_position(int64_t position) const {
  if (is_per_tensor) return 0;
  const int64_t along = position / split.inner % split.size;
  if (block_size == 0) return along;
  const int64_t outer = position / split.inner / split.size;
  return (outer * ceil_div(split.size, block_size) + along / block_size) * split.inner +
         position % split.inner;
}

Descs QuantizeAffine::infer(DescSpan in) const {
  require_dtype(in[0], "x", DType::f32);
  require_affine_dtypes(in, quantized_dtype(in[2]));
  [[maybe_unused]] const AffineGeometry checked(in, options);
  return {{in[0].shape, quantized_dtype(in[2])}};
}

void QuantizeAffine::reference(Inputs in, Outputs out) const {
  const AffineGeometry geometry(in[0].shape, in[1].shape, options);
  for (int64_t i = 0; i < in[0].size; ++i) {
    const int64_t at = geometry.scale_position(i);
    out[0].integer(i) = quantized(in[0][i], in[1][at], zero_point_at(in[2], at), out[0].dtype);
  }
}

Descs DequantizeAffine::infer(DescSpan in) const {
  require_affine_dtypes(in, in[0].dtype);
  [[maybe_unused]] const AffineGeometry checked(in, options);
  return {{in[0].shape, DType::f32}};
}

void DequantizeAffine::reference(Inputs in, Outputs out) const {
  const AffineGeometry geometry(in[0].shape, in[1].shape, options);
  for (int64_t i = 0; i < in[0].size; ++i) {
    const int64_t at = geometry.scale_position(i);
    out[0][i] = static_cast<double>(in[0].integer(i) - zero_point_at(in[2], at)) * in[1][at];
  }
}

std::pair<float, uint8_t> DynamicQuantize::grid_for(float low, float high) {
  float scale = (high - low) / UINT8_MAX;
  if (std::isinf(scale)) scale = high / UINT8_MAX - low / UINT8_MAX;
  if (scale == 0) scale = 1;
  return {scale, static_cast<uint8_t>(to_grid(-low / scale, 0, DType::u8))};
}

Descs DynamicQuantize::infer(DescSpan in) const {
  require_dtype(in[0], "x", DType::f32);
  return {{in[0].shape, DType::u8}, {Shape{}, DType::f32}, {Shape{}, DType::u8}};
}

void DynamicQuantize::reference(Inputs in, Outputs out) const {
  const Values& x = in[0];
  float low = 0;
  float high = 0;
  for (int64_t i = 0; i < x.size && !std::isnan(low); ++i) {
    low = std::isfinite(x[i]) ? std::min(low, static_cast<float>(x[i])) : NAN;
    high = std::max(high, static_cast<float>(x[i]));
  }
  const auto [scale, zero_point] = grid_for(low, high);
  for (int64_t i = 0; i < x.size; ++i)
    out[0].integer(i) = quantized(x[i], scale, zero_point, DType::u8);
  out[1][0] = scale;
  out[2].integer(0) = zero_point;
}

Descs QuantizedAdd::infer(DescSpan in) const {
  for (const size_t operand : {0, 3}) {
    require_bytes(names, in, operand);
    require_grid(names, in, operand + 1, in[operand].dtype);
  }
  require_grid(names, in, 6, quantized_dtype(in[7]));
  require_shape(in[3], "b", in[0].shape);
  require(only_bounds(activation), "the activation must be relu or clip");
  return {{in[0].shape, quantized_dtype(in[7])}};
}

void QuantizedAdd::reference(Inputs in, Outputs out) const {
  for (int64_t i = 0; i < out[0].size; ++i) {
    double sum = 0;
    for (const size_t operand : {0, 3}) {
      if (!in[operand]) continue;
      sum += static_cast<double>(in[operand].integer(i) - zero_point_at(in[operand + 2])) *
             scale_at(in[operand + 1]);
    }
    out[0].integer(i) =
        quantized(activation(sum), scale_at(in[6]), zero_point_at(in[7]), out[0].dtype);
  }
}

Descs QuantizedAvgPool::infer(DescSpan in) const {
  require_bytes(names, in, 0);
  require_grid(names, in, 1, in[0].dtype);
  require_grid(names, in, 3, quantized_dtype(in[4]));
  return {{geometry(in).output_shape(), quantized_dtype(in[4])}};
}

void QuantizedAvgPool::reference(Inputs in, Outputs out) const {
  const Desc x(in[0].shape, in[0].dtype);
  for_each_window(geometry({&x, 1}), [&](const Pooled& window) {
    int64_t sum = 0;
    for (const int64_t tap : window.taps) sum += in[0].integer(tap) - zero_point_at(in[2]);
    const double mean = static_cast<double>(sum) * scale_at(in[1]) / window.divisor;
    out[0].integer(window.y) = quantized(mean, scale_at(in[3]), zero_point_at(in[4]), out[0].dtype);
  });
}

NDArray quantize_affine(const NDArray& x, const NDArray& scale, const NDArray& zero_point,
                        const AffineOptions& options, const Output& out) {
  return apply(QuantizeAffine{options}, {x, scale, zero_point}, out);
}

NDArray dequantize_affine(const NDArray& x, const NDArray& scale, const NDArray& zero_point,
                          const AffineOptions& options, const Output& out) {
  return apply(DequantizeAffine{options}, {x, scale, zero_point}, out);
}

QuantizedArray dynamic_quantize(const NDArray& x) {
  const Arrays results = apply_all(DynamicQuantize{}, {x});
  return {results[0], results[1], results[2]};
}

NDArray quantized_add(const NDArray& a, const NDArray& a_scale, const NDArray& a_zero_point,
                      const NDArray& b, const NDArray& b_scale, const NDArray& b_zero_point,
                      const NDArray& y_scale, const NDArray& y_zero_point, const Output& out) {
  return apply(QuantizedAdd{},
               {a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point}, out);
}

}  // namespace tenon
