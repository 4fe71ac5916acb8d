#include "ops/conv.hpp"

#include <algorithm>

#include "ops/checks.hpp"
#include "ops/layer_gradients.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

/// The output positions along `axis` at which `tap` lies inside an input of `size`.
struct Span {
  Span(const Window& window, size_t axis, int64_t tap, int64_t size, int64_t outputs) {
    const int64_t start = window.position(axis, 0, tap);
    first = start >= 0 ? 0 : ceil_div(-start, window.stride[axis]);
    end = start >= size ? 0 : std::min(outputs, ceil_div(size - start, window.stride[axis]));
  }

  int64_t first;
  int64_t end;
};

}  // namespace

ConvGeometry::ConvGeometry(const Shape& x, const Shape& weight, const ConvOptions& options)
    : groups(options.groups) {
  require(x.size() >= 3 && x.size() <= 5, "the input must have rank 3 to 5, but has shape ", x);
  require(weight.size() == x.size(), "weight ", weight, " must have the rank of input ", x);
  require(groups >= 1, "groups must be at least 1, but is ", groups);
  require(weight[0] % groups == 0, "the ", weight[0], " filters of weight ", weight,
          " do not divide into groups=", groups);
  const int64_t needed = checked_multiply(weight[1], groups);
  require(x[1] == needed, "weight ", weight, " with groups=", groups, " needs ", needed,
          " input channels, but input ", x, " has ", x[1]);
  batch = x[0];
  in_channels = x[1];
  out_channels = weight[0];
  window = Window::make(weight.slice(2), options.stride, options.padding, options.padding_end,
                        options.dilation);
  input = x.slice(2);
  output = window.output_size(input);
}

bool ConvGeometry::has_padding() const {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t end = window.position(axis, output[axis] - 1, 0) + window.reach(axis);
    if (window.padding[axis] > 0 || end > input[axis]) return true;
  }
  return false;
}

void for_each_run(const ConvGeometry& geometry, FunctionRef<void(const ConvRun&)> visit) {
  const Window window = geometry.window.as_3d();
  const Dims in = as_3d(geometry.input);
  const Dims out = as_3d(geometry.output);
  const int64_t group_inputs = geometry.in_channels / geometry.groups;
  const int64_t group_outputs = geometry.out_channels / geometry.groups;
  const Shape weight_shape = Shape{geometry.out_channels, group_inputs}.joined(window.kernel);

  for (int64_t n = 0; n < geometry.batch; ++n) {
    for_each_index(weight_shape, [&](const Dims& index, int64_t weight) {
      const int64_t x_plane =
          n * geometry.in_channels + index[0] / group_outputs * group_inputs + index[1];
      const int64_t y_plane = n * geometry.out_channels + index[0];
      const Span depth(window, 0, index[2], in[0], out[0]);
      const Span rows(window, 1, index[3], in[1], out[1]);
      const Span columns(window, 2, index[4], in[2], out[2]);
      if (columns.first >= columns.end) return;
      for (int64_t d = depth.first; d < depth.end; ++d) {
        for (int64_t h = rows.first; h < rows.end; ++h) {
          const int64_t x_row = (x_plane * in[0] + window.position(0, d, index[2])) * in[1] +
                                window.position(1, h, index[3]);
          const int64_t y_row = (y_plane * out[0] + d) * out[1] + h;
          visit({x_row * in[2] + window.position(2, columns.first, index[4]), window.stride[2],
                 weight, y_row * out[2] + columns.first, columns.end - columns.first});
        }
      }
    });
  }
}

Descs Conv::infer(DescSpan in) const {
  const ConvGeometry sizes = geometry(in);
  require_floating(in[0], "the input");
  for (size_t i = 1; i < in.size(); ++i)
    require_same_dtype(in[i], names.inputs[i], in[0], "the input");
  if (const Shape wanted{sizes.out_channels}; in[2] && in[2].shape != wanted)
    require_shape(in[2], text("the bias of weight ", in[1].shape), wanted);
  require_shape(in[3], "the residual", sizes.output_shape());
  return {{sizes.output_shape(), in[0].dtype}};
}

void Conv::reference(Inputs in, Outputs out) const {
  const Values& x = in[0];
  const Values& weight = in[1];
  const Values& y = out[0];
  const ConvGeometry sizes(x.shape, weight.shape, options);
  const int64_t plane = sizes.output.product();
  for (int64_t i = 0; in[2] && i < y.size; ++i) y[i] = in[2][i / plane % sizes.out_channels];
  for_each_run(sizes, [&](const ConvRun& run) {
    for (int64_t i = 0; i < run.count; ++i)
      y[run.y + i] += x[run.x + i * run.x_step] * weight[run.weight];
  });
  finish_output(y, in[3], activation);
}

Arrays Conv::gradient(const GradientArgs& args) const {
  return layer_gradient(args, activation, [&](const LayerArrays& in, const auto& out) {
    return conv_backward(in.dy, in.x, in.weight, options, out);
  });
}

Rounding Conv::rounding(Inputs in) const {
  return layer_rounding(in[1].shape.slice(1).product(), in, activation);
}

double Conv::flops(DescSpan in, DescSpan out) const {
  return 2.0 * out[0].size() * geometry(in).terms();
}

NDArray conv(const NDArray& x, const NDArray& weight, const NDArray& bias,
             const ConvOptions& options, const Output& out) {
  return apply(Conv{options}, {x, weight, bias}, out);
}

NDArray conv(const NDArray& x, const NDArray& weight, const ConvOptions& options,
             const Output& out) {
  return apply(Conv{options}, {x, weight}, out);
}

}  // namespace tenon
