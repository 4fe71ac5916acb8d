#include <algorithm>
#include <cmath>

#include "onnx/operators/parts.hpp"
#include "onnx/operators/tables.hpp"
#include "onnx/operators/window.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/conv.hpp"
#include "tenon/ops/deconv.hpp"
#include "tenon/ops/einsum.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/pad.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

NDArray import_conv(const Call& call) {
  return convolved(call.node, "conv", {call[0], call[1], call.optional(2)});
}

// The spatial sizes that a ConvTranspose asks for, if it does not state its padding.
Sizes wanted_sizes(const Call& call, const Window& window) {
  const size_t axes = window.kernel.size();
  const size_t given = call.node.integers("output_shape").size();
  if (given > 0) {
    const size_t count = given == axes + 2 ? given : axes;
    const Dims stated = spatial_attribute(call.node, "output_shape", count, 0);
    return {stated.end() - axes, stated.end()};
  }
  if (window.auto_pad == AutoPad::none || window.auto_pad == AutoPad::valid) return {};
  Sizes sizes = part_of(sized::shape(call[0]), 2);
  for (size_t axis = 0; axis < axes; ++axis)
    sizes[axis] = product(Sizes{sizes[axis], window.stride[axis]});
  return sizes;
}

NDArray import_conv_transpose(const Call& call) {
  const NDArray& x = call[0];
  check_rank(call[1], "the weight", 3);
  Window window = stated_window(call.node, x, call[1].shape().slice(2));
  const size_t axes = window.kernel.size();
  Dims extra = spatial_attribute(call.node, "output_padding", axes, 0);
  const Sizes sizes = wanted_sizes(call, window);
  DeconvOptions options{.stride = window.stride,
                        .dilation = window.dilation,
                        .groups = call.node.integer("group", 1)};
  bool is_within_stride = true;
  for (size_t axis = 0; axis < axes; ++axis) {
    if (!sizes.empty()) {
      const Size reach = product(Sizes{sized::shape(x)[axis + 2] - 1, window.stride[axis]});
      const int64_t excess = (reach - sizes[axis] + window.extent(axis) + extra[axis]).value();
      window.share_padding(axis, std::max<int64_t>(excess, 0));
      extra[axis] -= std::min<int64_t>(excess, 0);
    }
    const int64_t cancelled = std::min(extra[axis], window.padding_end[axis].value());
    extra[axis] -= cancelled;
    options.padding.push_back(window.padding[axis].value());
    options.padding_end.push_back(window.padding_end[axis].value() - cancelled);
    is_within_stride = is_within_stride && extra[axis] < window.stride[axis];
  }
  if (is_within_stride) {
    options.output_padding = extra;
    return deconv(x, call[1], call.optional(2), options);
  }

  // Positions that no input reaches hold only the bias.
  const NDArray y =
      pad(deconv(widened(x), widened(call[1]), options), {Dims::filled(axes, 0), extra});
  if (!call.has(2)) return y.astype(x.dtype());
  return (y + reshape(widened(call[2]), Dims{y.size(1)}.joined(Dims::filled(axes, 1))))
      .astype(x.dtype());
}

// Whether a Gemm is a product alone, or a linear layer with its bias.
bool is_one_step(const Call& call) {
  const NodeAttributes& node = call.node;
  const double beta = node.real("beta", 1);
  if (node.real("alpha", 1) != 1) return false;
  if (!call.has(2) || beta == 0) return true;
  return beta == 1 && node.flag("transB") &&
         sized::shape(call[2]) == Sizes{sized::size(call[1], 0)};
}

bool is_i32(double factor) { return factor == std::floor(factor) && std::abs(factor) < 0x1p31; }

NDArray gemm(const Call& call) {
  const NDArray a =
      call.node.flag("transA") && call[0].rank() > 1 ? swap_axes(call[0], -2, -1) : call[0];
  const NDArray& b = call[1];
  const double alpha = call.node.real("alpha", 1);
  const double beta = call.node.real("beta", 1);
  NDArray c = beta == 0 ? NDArray() : call.optional(2);
  const bool is_transposed = call.node.flag("transB");
  NDArray y;
  if (is_transposed && is_floating(a.dtype())) {
    if (c.defined() && is_one_step(call)) return linear(a, b, c);
    y = linear(a, b);
  } else {
    y = matmul(a, is_transposed ? transpose(b) : b);
  }
  if (!is_floating(y.dtype()) && !(is_i32(alpha) && is_i32(beta))) {
    y = y.astype(DType::f64);
    if (c.defined()) c = c.astype(DType::f64);
  }
  if (alpha != 1) y = y * alpha;
  if (!c.defined()) return y.astype(a.dtype());
  const NDArray result = y + (beta == 1 ? c : c * beta);
  if (sized::shape(result) != sized::shape(y))
    fail({"C ", c.shape(), " does not broadcast to ", y.shape()});
  return result.astype(a.dtype());
}

constexpr Choice causal_activation{"activation", "none silu|swish"};

// A convolution of each channel over its past samples and its new ones, and the latest of those.
Arrays import_causal_conv(const Call& call) {
  const NDArray& x = call[0];
  check_rank(x, "the input", 3, 3);
  check_rank(call[1], "the weight", 3, 3);
  const int64_t dilation = call.node.integer("dilation", 1);
  if (dilation < 1 || call[1].size(2) < 1) fail({"its dilation and its kernel must be at least 1"});
  const Sizes history{sized::size(x, 0), sized::size(x, 1),
                      product(Sizes{call[1].size(2) - 1, dilation})};
  if (call.has(3) && sized::shape(call[3]) != history)
    fail({"the state must be ", history, ", but is ", call[3].shape()});
  const NDArray samples =
      concat({call.has(3) ? call[3] : sized::broadcast_to(zeros({}, x.dtype()), history), x}, 2);
  const NDArray state = sized::slice(samples, 2, sized::size(x, 2), INT64_MAX);
  if (sized::size(x) == 0) return {x, state};
  const NDArray y =
      conv(samples, call[1], call.optional(2), {.dilation = {dilation}, .groups = x.size(1)});
  return {causal_activation.of(call.node) == 0 ? y : silu(y), state};
}

NDArray import_einsum(const Call& call) {
  return einsum(call.node.text("equation"), call.inputs());
}

constexpr Operator layers_table[] = {
    {"CausalConvWithState",
     each_rounded_once<import_causal_conv>,
     {.refusal = refuse_others<causal_activation>}},
    {"Conv", import_conv, {.refusal = refuse_window}},
    {"ConvTranspose", import_conv_transpose, {.refusal = refuse_window}},
    {"Einsum", rounded_once<import_einsum>},
    {"Gemm", import_gemm},
    {"MatMul", [](const Call& call) { return matmul(call[0], call[1]); }},
};

}  // namespace

NDArray import_gemm(const Call& call) {
  check_rank(call[0], "A", 1);
  check_rank(call[1], "B", 2, 2);
  return is_one_step(call) ? gemm(call) : rounded_once<gemm>(call);
}

std::span<const Operator> layer_operators() { return layers_table; }

}  // namespace tenon::onnx
