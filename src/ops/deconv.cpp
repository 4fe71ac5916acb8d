#include "ops/deconv.hpp"

#include <algorithm>

#include "ops/checks.hpp"
#include "ops/conv_backward.hpp"
#include "ops/layer_gradients.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// An output padding that only the dilation allows would give the convolution of the result more
/// windows than x has elements. This takes it off the far padding, and then off `y` itself.
ConvOptions inverse_options(const ConvGeometry& geometry, NDArray& y) {
  const Window& window = geometry.window;
  ConvOptions options{window.stride, window.padding, window.padding_end, window.dilation,
                      geometry.groups};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t end = window.position(axis, geometry.output[axis] - 1, 0) + window.reach(axis);
    const int64_t size = geometry.input[axis];
    if (size + options.padding_end[axis] - end < window.stride[axis]) continue;
    options.padding_end[axis] = std::max<int64_t>(end - size, 0);
    if (end < size) y = slice(y, axis + 2, 0, std::max<int64_t>(end, 0));
    if (end < 0) options.padding[axis] += end;
  }
  return options;
}

}  // namespace

ConvGeometry Deconv::geometry(const Shape& x, const Shape& weight) const {
  require(x.size() >= 3 && x.size() <= 5, "x ", x, " must have 3 to 5 axes");
  require(weight.size() == x.size(), "weight ", weight, " must have as many axes as x ", x);
  require(options.groups >= 1, "groups must be at least 1, but it is ", options.groups);
  require(x[1] == weight[0], "weight ", weight, " needs ", weight[0], " input channels, but x ", x,
          " has ", x[1]);
  require(x[1] % options.groups == 0, "groups=", options.groups, " does not divide the ", x[1],
          " input channels");
  const Window window = Window::make(weight.slice(2), options.stride, options.padding,
                                     options.padding_end, options.dilation);
  const Dims extra = per_axis(options.output_padding, window.rank(), 0, 0, "output_padding");
  Shape y{x[0], checked_multiply(weight[1], options.groups)};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    require(x[axis + 2] > 0, "x ", x, " has an empty spatial axis");
    require(extra[axis] < std::max(window.stride[axis], window.dilation[axis]), "output_padding ",
            extra, " must be less than stride ", window.stride, " or dilation ", window.dilation);
    const int64_t last_start = checked_multiply(x[axis + 2] - 1, window.stride[axis]);
    const int64_t whole = checked_add(last_start, checked_add(window.reach(axis), extra[axis]));
    const int64_t size = whole - checked_add(window.padding[axis], window.padding_end[axis]);
    require(size > 0, "padding ", window.padding, " and ", window.padding_end,
            " leaves nothing of the result for x ", x);
    y.push_back(size);
  }
  ConvGeometry inverse(
      y, weight,
      {window.stride, window.padding, window.padding_end, window.dilation, options.groups});
  inverse.output = x.slice(2);
  return inverse;
}

Descs Deconv::infer(DescSpan in) const {
  require_floating(in[0], "x");
  require_same_dtype(in[1], "weight", in[0], "x");
  const Shape y = geometry(in).input_shape();
  require_epilogue(in, y, y[1]);
  return {Desc(y, in[0].dtype)};
}

void Deconv::reference(Inputs in, Outputs out) const {
  const ConvGeometry inverse = geometry(in[0].shape, in[1].shape);
  const Values& y = out[0];
  const int64_t pixels = inverse.input.product();
  if (in[2]) {
    for (int64_t i = 0; i < y.size; ++i) y[i] = in[2][i / pixels % inverse.in_channels];
  }
  add_conv_transposed(inverse, in[0], in[1], y);
  finish_output(y, in[3], activation);
}

Arrays Deconv::gradient(const GradientArgs& args) const {
  return layer_gradient(args, activation, [&](const LayerArrays& in, const auto& out) {
    return deconv_backward(in.dy, in.x, in.weight, options, out);
  });
}

Rounding Deconv::rounding(Inputs in) const {
  return layer_rounding(geometry(in[0].shape, in[1].shape).transposed_terms(), in, activation);
}

double Deconv::flops(DescSpan in, DescSpan /*out*/) const {
  return 2 * geometry(in).multiply_adds();
}

NDArray deconv(const NDArray& x, const NDArray& weight, const NDArray& bias,
               const DeconvOptions& options, const Output& out) {
  return apply(Deconv{options, {}}, {x, weight, bias}, out);
}

NDArray deconv(const NDArray& x, const NDArray& weight, const DeconvOptions& options,
               const Output& out) {
  return deconv(x, weight, NDArray(), options, out);
}

LayerGradients deconv_backward(const NDArray& dy, const NDArray& x, const NDArray& weight,
                               const DeconvOptions& options, const LayerGradientOutputs& out) {
  const Deconv forward{options, {}};
  const LayerArrays in = begin_backward("deconv_backward", OpOf(forward), 1, {x, weight, dy}, out);
  NDArray reached = in.dy;
  const ConvOptions inverse = inverse_options(forward.geometry(x.shape(), weight.shape()), reached);

  LayerGradients gradients{out.x.array, out.weight.array, out.bias.array};
  if (is_wanted(out.x)) gradients.x = conv(reached, in.weight, inverse, out.x);
  if (is_wanted(out.weight)) {
    gradients.weight = apply_all(ConvBackwardWeights{inverse, weight.shape()}, {in.x, reached},
                                 {out.weight, Request::skip})[0];
  }
  if (is_wanted(out.bias)) {
    Dims axes = all_axes(x.rank());
    axes.erase(1);
    gradients.bias = sum(in.dy, {.axes = axes}, out.bias);
  }
  return gradients;
}

}  // namespace tenon
