// Operators on quantised values are imported as their definitions: dequantise, compute, quantise.
// The compiler turns these into integer kernels, as it does for a file that spells them out.

#include "onnx/operators/parts.hpp"
#include "onnx/operators/tables.hpp"
#include "onnx/operators/window.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/pool.hpp"
#include "tenon/ops/quantized.hpp"
#include "tenon/ops/softmax.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

constexpr bool is_quantized(DType dtype) {
  return !is_floating(dtype) && dtype != DType::boolean &&
         (size_of(dtype) <= 2 || dtype == DType::i32);
}

constexpr TypeChoice quantized_type{"output_dtype", is_quantized, true};

// Tenon's operators take bytes and i32.
NDArray without_shorts(const NDArray& x) {
  return x.defined() && size_of(x.dtype()) == 2 ? x.astype(DType::i32) : x;
}

// Integers that were quantised as `without_shorts` has them, brought into the range of their type.
NDArray saturated(const NDArray& x, DType dtype, const std::optional<NarrowType>& narrow) {
  if (narrow) return clip(x, {narrow->lowest(), narrow->highest()});
  if (dtype == DType::i16) return clip(x, {INT16_MIN, INT16_MAX}).astype(dtype);
  return dtype == DType::u16 ? clip(x, {0, UINT16_MAX}).astype(dtype) : x;
}

constexpr TypeChoice dequantized_type{"output_dtype", is_floating};
constexpr TypeChoice precision{"precision", is_floating};

AffineOptions affine_options(const NodeAttributes& node) {
  const int64_t axis = node.integer("axis", 1);
  if (axis != static_cast<int>(axis)) fail({"axis ", axis, " is out of range"});
  return {static_cast<int>(axis), node.integer("block_size", 0)};
}

// The scale of each element of x.
NDArray spread_scale(const NDArray& x, const NDArray& scale, const AffineOptions& options) {
  if (scale.size() == 1) return reshape(scale, {});
  return dequantize_affine(filled_like(x, 1, DType::u8), scale.astype(DType::f32), {}, options)
      .astype(scale.dtype());
}

// Quantises with a division in `dtype`.
NDArray quantize_in(const Call& call, DType dtype) {
  const AffineOptions options = affine_options(call.node);
  const std::optional<DType> stated = quantized_type.of(call.node);
  const NDArray zero_point =
      stated && !call.has(2) ? zeros(call[1].shape(), *stated) : call.optional(2);
  if (stated && *stated != zero_point.dtype()) {
    fail({"output_dtype is ", *stated, ", but the zero point is ", zero_point.dtype()});
  }
  const NDArray x = call[0].astype(dtype);
  const NDArray scale = call[1].astype(dtype);
  const NDArray y =
      dtype == DType::f32
          ? quantize_affine(x, scale, without_shorts(zero_point), options)
          : quantize_affine(round(x / spread_scale(x, scale, options)).astype(DType::f32),
                            ones(scale.shape()), without_shorts(zero_point), options);
  return saturated(
      y, zero_point.defined() ? zero_point.dtype() : DType::u8,
      stated ? find_narrow_type(call.node.integer("output_dtype")) : call.narrow_type(2));
}

// Opset 23 is the first to say in which type to divide. Before it, ONNX Runtime takes f32.
NDArray import_quantize(const Call& call) {
  const DType own = call[1].dtype();
  if (!is_floating(own)) return quantize_in(call, precision.of(call.node).value_or(DType::f64));
  return quantize_in(call,
                     precision.of(call.node).value_or(call.node.opset < 23 ? DType::f32 : own));
}

// The product is one in the result's type, so the scale is rounded to that first.
NDArray import_dequantize(const Call& call) {
  const DType dtype = dequantized_type.of(call.node).value_or(call[1].dtype());
  return dequantize_affine(without_shorts(call[0]), call[1].astype(dtype).astype(DType::f32),
                           without_shorts(call.optional(2)), affine_options(call.node))
      .astype(dtype);
}

Arrays import_dynamic_quantize(const Call& call) {
  const auto [values, scale, zero_point] = dynamic_quantize(call[0]);
  return {values, scale, zero_point};
}

/// The numbers that bytes stand for, with the scale and the zero point that follow `input`.
NDArray numbers_of(const NDArray& bytes, const Call& call, size_t input, int axis = 1) {
  const NDArray scale = call[input + 1].astype(DType::f32);
  if (scale.rank() <= 1) {
    // Either may have one value where the other has one for each channel.
    const NDArray zero_point = call.optional(input + 2);
    if (!zero_point.defined() || zero_point.size() == scale.size()) {
      return dequantize_affine(bytes, scale, zero_point, {axis});
    }
    const Shape& shape = scale.size() == 1 ? zero_point.shape() : scale.shape();
    return dequantize_affine(bytes, broadcast_to(scale, shape), broadcast_to(zero_point, shape),
                             {axis});
  }
  const NDArray values = bytes.astype(DType::f32);
  return (call.has(input + 2) ? values - call[input + 2].astype(DType::f32) : values) * scale;
}

NDArray numbers(const Call& call, size_t input, int axis = 1) {
  return numbers_of(call[input], call, input, axis);
}

/// Quantises with the scale at `input` and the zero point after it, by default to `dtype`.
NDArray result(const Call& call, const NDArray& y, size_t input, DType dtype, int axis = 1) {
  const NDArray& scale = call[input];
  return quantize_affine(y, scale.astype(DType::f32),
                         call.has(input + 1) ? call[input + 1] : zeros(scale.shape(), dtype),
                         {axis});
}

/// The product of the scales of both operands, in whose steps a bias counts.
NDArray step_of_sums(const Call& call) {
  return call[1].astype(DType::f32) * call[4].astype(DType::f32);
}

// Applies a layer that wants its channels second to an image that may have them last.
template <class Layer>
NDArray on_image(const NDArray& image, bool has_channels_last, const Layer& layer) {
  if (!has_channels_last) return layer(image);
  check_rank(image, "the input", 3);
  Dims there, back;
  for (int64_t axis = 0, last = static_cast<int64_t>(image.rank()) - 1; axis <= last; ++axis) {
    there.push_back(axis == 0 ? 0 : axis == 1 ? last : axis - 1);
    back.push_back(axis == 0 ? 0 : axis == last ? 1 : axis + 1);
  }
  return transpose(layer(transpose(image, there)), back);
}

// ONNX Runtime's own form of it has `channels_last`.
NDArray import_qlinear_conv(const Call& call) {
  const NDArray bias = call.has(8) ? call[8].astype(DType::f32) * step_of_sums(call) : NDArray();
  return on_image(call[0], call.node.flag("channels_last"), [&](const NDArray& x) {
    const Arrays inputs{numbers_of(x, call, 0), numbers(call, 3, 0), bias};
    return result(call, convolved(call.node, "conv", inputs), 6, DType::u8);
  });
}

NDArray import_qlinear_matmul(const Call& call) {
  return result(call, matmul(numbers(call, 0, -2), numbers(call, 3, -1)), 6, DType::u8, -2);
}

NDArray import_conv_integer(const Call& call) {
  // Without scales, the result is the sums.
  return convolved(call.node, "quantized_conv",
                   {call[0], call[1], {}, call.optional(2), {}, call.optional(3)});
}

NDArray import_matmul_integer(const Call& call) {
  return integer_product(call[0], call[1], call.optional(2), call.optional(3));
}

NDArray scaled(const NDArray& sums, const NDArray& scale, const NDArray& bias) {
  const NDArray y = sums.astype(DType::f32) * scale;
  return bias.defined() ? y + widened(bias) : y;
}

NDArray import_matmul_integer_to_float(const Call& call) {
  return scaled(integer_product(call[0], call[1], call.optional(4), call.optional(5)),
                widened(call[2]) * widened(call[3]), call.optional(6))
      .astype(call[2].dtype());
}

NDArray import_dynamic_matmul(const Call& call) {
  const QuantizedArray a = dynamic_quantize(call[0]);
  return scaled(integer_product(a.values, call[1], a.zero_point, call.optional(3)),
                a.scale * call[2], call.optional(4));
}

NDArray import_qgemm(const Call& call) {
  check_rank(call[0], "A", 2, 2);
  check_rank(call[3], "B", 2, 2);
  const NDArray a = call.node.flag("transA") ? transpose(numbers(call, 0)) : numbers(call, 0);
  NDArray y =
      call.node.flag("transB") ? linear(a, numbers(call, 3, 0)) : matmul(a, numbers(call, 3, 1));
  if (call.has(6)) y = y + call[6].astype(DType::f32) * step_of_sums(call);
  if (const double alpha = call.node.real("alpha", 1); alpha != 1) y = y * alpha;
  return call.has(7) ? result(call, y, 7, call[0].dtype()) : y;
}

NDArray of_one(const Call& call, const NDArray& y) { return result(call, y, 3, call[0].dtype()); }
NDArray of_two(const Call& call, const NDArray& y) { return result(call, y, 6, call[0].dtype()); }

NDArray import_qlinear_concat(const Call& call) {
  Arrays parts;
  for (size_t input = 2; input < call.input_count(); input += 3)
    parts.push_back(numbers(call, input));
  const size_t axis = axis_index(call.node.integer("axis"), call[2].rank());
  return result(call, concat(parts, static_cast<int>(axis)), 0, call[2].dtype());
}

// Its attribute `opset` says whether it has the older meaning, over all axes from `axis` on.
NDArray import_qlinear_softmax(const Call& call) {
  const NDArray x = numbers(call, 0);
  const size_t axis = axis_index(call.node.integer("axis", -1), x.rank());
  if (call.node.integer("opset") >= 13) return of_one(call, softmax(x, static_cast<int>(axis)));
  const auto first = static_cast<int64_t>(axis);
  return of_one(call, sized::reshape(softmax(flatten(x, first), first), sized::shape(x)));
}

NDArray import_qlinear_where(const Call& call) {
  return result(call, where(call[0], numbers(call, 1), numbers(call, 4)), 7, call[1].dtype());
}

template <bool is_global>
NDArray import_qlinear_average(const Call& call) {
  return on_image(call[0], call.node.flag("channels_last"), [&](const NDArray& bytes) {
    const NDArray x = numbers_of(bytes, call, 0);
    return of_one(call, is_global ? global_avg_pool(x) : pooled(call.node, "avg_pool", x)[0]);
  });
}

NDArray import_nhwc_max_pool(const Call& call) {
  return on_image(call[0], true,
                  [&](const NDArray& x) { return pooled(call.node, "max_pool", x)[0]; });
}

constexpr Operator quantization_table[] = {
    {"ConvInteger", import_conv_integer, {.refusal = refuse_window}},
    {"DequantizeLinear", import_dequantize, {.refusal = refuse_others<dequantized_type>}},
    {"DynamicQuantizeLinear", import_dynamic_quantize},
    {"MatMulInteger", import_matmul_integer},
    {"QLinearConv", import_qlinear_conv, {.refusal = refuse_window}},
    {"QLinearMatMul", import_qlinear_matmul},
    {"QuantizeLinear", import_quantize, {.refusal = refuse_others<quantized_type, precision>}},
    {"com.microsoft.DequantizeLinear",
     import_dequantize,
     {.refusal = refuse_others<dequantized_type>}},
    {"com.microsoft.DynamicQuantizeMatMul", import_dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", import_matmul_integer_to_float},
    {"com.microsoft.NhwcMaxPool", import_nhwc_max_pool, {.refusal = refuse_window}},
    {"com.microsoft.QGemm", import_qgemm},
    {"com.microsoft.QLinearAdd",
     [](const Call& call) { return of_two(call, numbers(call, 0) + numbers(call, 3)); }},
    {"com.microsoft.QLinearAveragePool", import_qlinear_average<false>, {.refusal = refuse_window}},
    {"com.microsoft.QLinearConcat", import_qlinear_concat},
    {"com.microsoft.QLinearConv", import_qlinear_conv, {.refusal = refuse_window}},
    {"com.microsoft.QLinearGlobalAveragePool", import_qlinear_average<true>},
    {"com.microsoft.QLinearLeakyRelu",
     [](const Call& call) {
       return of_one(call, leaky_relu(numbers(call, 0), call.node.real("alpha", 0.01)));
     }},
    {"com.microsoft.QLinearMul",
     [](const Call& call) { return of_two(call, numbers(call, 0) * numbers(call, 3)); }},
    {"com.microsoft.QLinearSigmoid",
     [](const Call& call) { return of_one(call, sigmoid(numbers(call, 0))); }},
    {"com.microsoft.QLinearSoftmax", import_qlinear_softmax},
    {"com.microsoft.QLinearWhere", import_qlinear_where},
    {"com.microsoft.QuantizeLinear",
     [](const Call& call) { return quantize_in(call, DType::f32); },
     {.refusal = refuse_others<quantized_type>}},
};

}  // namespace

NDArray integer_product(const NDArray& a, const NDArray& b, NDArray a_zero, const NDArray& b_zero) {
  const bool varies = a_zero.defined() && a_zero.size() != 1;
  if (!varies && (!b_zero.defined() || b_zero.size() == 1 || b_zero.rank() == 1)) {
    const Quantization zero_points{.x_zero_point = a_zero, .weight_zero_point = b_zero};
    return b.rank() == 2 ? quantized_linear(a, transpose(b), zero_points)
                         : quantized_matmul(a, b, zero_points);
  }
  // Zero points per row or per matrix. Doubles hold these sums exactly.
  if (varies && a_zero.rank() == 1) a_zero = reshape(a_zero, {a_zero.size(), 1});
  const auto centred = [](const NDArray& x, const NDArray& zero) {
    return zero.defined() ? x.astype(DType::f64) - zero.astype(DType::f64) : x.astype(DType::f64);
  };
  return matmul(centred(a, a_zero), centred(b, b_zero)).astype(DType::i64).astype(DType::i32);
}

std::span<const Operator> quantization_operators() { return quantization_table; }

}  // namespace tenon::onnx
