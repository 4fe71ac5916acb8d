#include <cmath>
#include <limits>

#include "onnx/operators/tables.hpp"
#include "tenon/compile.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/softmax.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

NDArray import_clip(const Call& call) {
  NDArray x = call[0];
  ClipOptions bounds;
  if (call.node.opset < 11) {
    constexpr float largest = std::numeric_limits<float>::max();
    bounds.min = call.node.real("min", -largest);
    bounds.max = call.node.real("max", largest);
    return clip(x, bounds);
  }
  // Bounds that are known can be fused; a double does not hold every i64.
  const auto is_known = [&](size_t input) { return !call.has(input) || !is_traced(call[input]); };
  if (is_floating(x.dtype()) && is_known(1) && is_known(2)) {
    if (call.has(1)) bounds.min = call[1].item<double>();
    if (call.has(2)) bounds.max = call[2].item<double>();
    return clip(x, bounds);
  }
  if (call.has(1)) x = maximum(x, reshape(call[1], {}));
  return call.has(2) ? minimum(x, reshape(call[2], {})) : x;
}

NDArray import_prelu(const Call& call) {
  const NDArray& x = call[0];
  NDArray slope = call[1];
  if (call.node.opset < 7 && slope.rank() == 1 && x.rank() > 2) {
    slope = reshape(slope, slope.shape().joined(Dims::filled(x.rank() - 2, 1)));
  }
  return is_floating(x.dtype()) ? prelu(x, slope) : where(less(x, 0), x * slope, x);
}

NDArray scaled_elu(const Call& call) {
  return elu(call[0], call.node.real("alpha", 1.67326319217681884765625)) *
         call.node.real("gamma", 1.05070102214813232421875);
}

NDArray import_selu(const Call& call) {
  const bool is_usual = !call.node.has_attribute("alpha") && !call.node.has_attribute("gamma");
  // ONNX's constants are floats, which only f64 tells from those of `selu`.
  return is_usual && call[0].dtype() != DType::f64 ? selu(call[0]) : rounded_once<scaled_elu>(call);
}

constexpr Choice approximation{"approximate", "none tanh"};

NDArray import_gelu(const Call& call) {
  return approximation.of(call.node) == 0 ? gelu(call[0]) : gelu_tanh(call[0]);
}

NDArray import_hard_sigmoid(const Call& call) {
  return hard_sigmoid(call[0], {call.node.real("alpha", 0.2F), call.node.real("beta", 0.5)});
}

NDArray import_swish(const Call& call) {
  const double alpha = call.node.real("alpha", 1);
  return alpha == 1 ? silu(call[0]) : call[0] * sigmoid(call[0] * alpha);
}

template <NDArray (*activation)(const Call&)>
NDArray gated(const Call& call) {
  if (sized::shape(call[0]) != sized::shape(call[1])) {
    fail({"A ", call[0].shape(), " and B ", call[1].shape(), " must have one shape"});
  }
  return activation(call) * call[1];
}

NDArray import_thresholded_relu(const Call& call) {
  return where(greater(call[0], call.node.real("alpha", 1)), call[0], 0);
}

NDArray import_shrink(const Call& call) {
  const NDArray x = is_floating(call[0].dtype()) ? call[0] : call[0].astype(DType::f64);
  const double bias = call.node.real("bias", 0);
  const double bound = call.node.real("lambd", 0.5);
  const NDArray is_low = less(x, -bound);
  const NDArray is_high = greater(x, bound);
  NDArray y = where(is_low, x + bias, where(is_high, x - bias, 0)).astype(call[0].dtype());
  if (!is_wide_integer(y.dtype()) || !(std::abs(bias) < 0x1p52)) return y;
  // From here on a double holds no fraction of the bias, and soon not the integer either.
  const NDArray is_large = logical_and(greater(abs(x), 0x1p52), logical_or(is_low, is_high));
  const NDArray step = full({}, std::ceil(bias), DType::i64).astype(y.dtype());
  return where(is_large, where(is_low, call[0] + step, call[0] - step), y);
}

NDArray hardmax(const NDArray& x, int64_t axis, const Output&) {
  if (sized::size(x) == 0) return x;
  Sizes along(x.rank(), 1);
  along[axis] = -1;
  const NDArray positions = sized::reshape(positions_of(x, axis), along);
  return equal(positions, argmax(x, {.axes = {axis}, .keep_dims = true})).astype(x.dtype());
}

// Before opset 13 these work on all the axes from `axis` on together.
template <NDArray (*function)(const NDArray&, int64_t, const Output&)>
NDArray along_axis(const Call& call) {
  const NDArray& x = call[0];
  const bool is_old = call.node.opset < 13;
  const size_t axis = axis_index(call.node.integer("axis", is_old ? 1 : -1), x.rank());
  if (!is_old || axis + 1 == x.rank()) return function(x, axis, {});
  return sized::reshape(function(flatten(x, axis), axis, {}), sized::shape(x));
}

constexpr Operator activations_table[] = {
    {"Celu", [](const Call& call) { return celu(call[0], call.node.real("alpha", 1)); }},
    {"Clip", import_clip},
    {"Elu", [](const Call& call) { return elu(call[0], call.node.real("alpha", 1)); }},
    {"GeGLU", rounded_once<gated<import_gelu>>, {.refusal = refuse_others<approximation>}},
    {"Gelu", import_gelu, {.refusal = refuse_others<approximation>}},
    {"HardSigmoid", import_hard_sigmoid},
    {"HardSwish", unary<hard_swish>},
    {"Hardmax", along_axis<hardmax>},
    {"LeakyRelu",
     [](const Call& call) { return leaky_relu(call[0], call.node.real("alpha", 0.01F)); }},
    {"LogSoftmax", along_axis<log_softmax>},
    {"Mish", unary<mish>},
    {"PRelu", import_prelu},
    {"Relu", unary<relu>},
    {"Selu", import_selu},
    {"Shrink", rounded_once<import_shrink>},
    {"Sigmoid", unary<sigmoid>},
    {"Softmax", along_axis<softmax>},
    {"Softplus", [](const Call& call) { return softplus(call[0]); }},
    {"Softsign", unary<softsign>},
    {"SwiGLU", rounded_once<gated<import_swish>>},
    {"Swish", rounded_once<import_swish>},
    {"Tanh", unary<tanh>},
    {"ThresholdedRelu", rounded_once<import_thresholded_relu>},
};

}  // namespace

std::span<const Operator> activation_operators() { return activations_table; }

}  // namespace tenon::onnx
