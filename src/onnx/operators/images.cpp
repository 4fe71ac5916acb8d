// Operators that move the taps of windows, and are imported as a scatter or a sampling of them.

#include "onnx/operators/tables.hpp"
#include "onnx/operators/window.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/grid_sample.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

/// Where the windows over an image read.
struct Taps {
  Taps(const NodeAttributes& node, const NDArray& image, const Dims& kernel) {
    const Window window = stated_window(node, image, kernel);
    const size_t axes = kernel.size();
    for (size_t axis = 0; axis < axes; ++axis) {
      padded.push_back(sized::shape(image)[axis + 2] + window.padding[axis] +
                       window.padding_end[axis]);
      if (padded[axis] < window.extent(axis))
        fail({"the kernel ", kernel, " does not fit the image ", image.shape()});
      windows.push_back((padded[axis] - window.extent(axis)) / window.stride[axis] + 1);
    }
    const auto spread = [](const Sizes& grid, size_t axis, int64_t step) {
      const Sizes upright = joined({grid[axis]}, Sizes(grid.size() - 1 - axis, 1));
      return sized::reshape(
          sized::broadcast_to(sized::reshape(sized::arange(grid[axis]) * step, upright), grid),
          {product(grid)});
    };
    for (size_t axis = 0; axis < axes; ++axis) {
      const NDArray within = spread({kernel.begin(), kernel.end()}, axis, window.dilation[axis]);
      positions.push_back(unsqueeze(within, {1}) + spread(windows, axis, window.stride[axis]));
    }
    padding = window.padding;
  }

  Sizes padding;     ///< Before each axis.
  Sizes padded;      ///< The image's sizes with all its padding.
  Sizes windows;     ///< Along each axis.
  Arrays positions;  ///< For each axis, i64 [taps, windows] in the padded image.
};

NDArray blank(const Sizes& shape, DType dtype) {
  return sized::broadcast_to(zeros({}, dtype), shape);
}

NDArray import_col2im(const Call& call) {
  const NDArray& x = call[0];
  check_rank(x, "the input", 3, 3);
  const Dims kernel = call.integers(2);
  if (kernel.product() <= 0 || sized::size(x, 1) % kernel.product() != 0)
    fail({"the input ", x.shape(), " does not hold whole blocks of ", kernel});
  const Sizes planes{sized::size(x, 0), sized::size(x, 1) / kernel.product()};
  const Sizes image = call.sizes(1);
  const Taps taps(call.node, blank(joined(planes, image), x.dtype()), kernel);
  if (sized::size(x, 2) != product(taps.windows))
    fail({"the image ", image, " has ", taps.windows, " blocks, but the input is ", x.shape()});
  NDArray targets = taps.positions[0];
  for (size_t axis = 1; axis < kernel.size(); ++axis)
    targets = targets * scalar_of(taps.padded[axis]) + taps.positions[axis];
  const Sizes lines = joined(planes, {sized::size(targets)});
  NDArray y = scatter_elements(blank(joined(planes, {product(taps.padded)}), x.dtype()),
                               sized::broadcast_to(flatten(targets, 0), lines),
                               sized::reshape(x, lines), {2, ScatterReduction::add});
  y = sized::reshape(y, joined(planes, taps.padded));
  for (int64_t axis = 0; axis < std::ssize(image); ++axis)
    y = sized::slice(y, axis + 2, taps.padding[axis], taps.padding[axis] + image[axis]);
  return y;
}

// Zeros lie beyond an image anyway. With sides that are powers of two, a pixel's position survives
// its way to a grid from -1 to 1 and back.
NDArray with_round_sides(const NDArray& x) {
  Sizes added;
  for (const Size& side : part_of(sized::shape(x), 2)) {
    Size round = 1;
    while (round < side) round = round * 2;
    added.push_back(round - side);
  }
  return sized::call("pad", {x}, {}, {{"padding", Sizes(added.size())}, {"padding_end", added}})[0];
}

// The points [N * offset groups, taps * windows, 1..., axes] that a DeformConv samples.
NDArray deformed_grid(const Call& call, const NDArray& x, const Taps& taps, int64_t groups) {
  const auto axes = std::ssize(taps.positions);
  const Sizes each = joined({sized::size(x, 0) * groups}, sized::shape(taps.positions[0]));
  const Sizes wanted = joined({sized::size(x, 0), each[1] * groups * axes}, taps.windows);
  if (sized::shape(call[2]) != wanted)
    fail({"the offsets must be ", wanted, ", but are ", call[2].shape()});
  const NDArray offsets = sized::reshape(call[2], {each[0], each[1], axes, each[2]});
  Arrays coordinates;
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const NDArray position =
        (taps.positions[axis] - scalar_of(taps.padding[axis])).astype(x.dtype()) +
        select(offsets, 2, axis);
    coordinates.push_back(
        (position * 2 + 1) / scalar_of(sized::size(x, axis + 2)).astype(x.dtype()) - 1);
  }
  return sized::reshape(stack(coordinates, 3),
                        joined(joined({each[0], each[1] * each[2]}, Sizes(axes - 1, 1)), {axes}));
}

NDArray import_deform_conv(const Call& call) {
  const NDArray& weight = call[1];
  check_rank(weight, "the weight", 3);
  const Taps taps(call.node, call[0], weight.shape().slice(2));
  const NDArray x = with_round_sides(call[0]);
  const int64_t groups = call.node.integer("group", 1);
  const int64_t offset_groups = call.node.integer("offset_group", 1);
  const int64_t channels = x.size(1);
  if (groups < 1 || offset_groups < 1 || channels % offset_groups != 0 || channels % groups != 0 ||
      weight.size(0) % groups != 0)
    fail({"the input ", call[0].shape(), " and the weight ", weight.shape(),
          " do not divide into its groups"});
  const Size items = sized::size(x, 0);
  const Size windows = product(taps.windows);
  const NDArray images = sized::reshape(
      x, joined({items * offset_groups, channels / offset_groups}, part_of(sized::shape(x), 2)));
  NDArray columns = flatten(grid_sample(images, deformed_grid(call, x, taps, offset_groups)), 2);
  if (call.has(4))
    columns =
        columns * sized::reshape(call[4], {items * offset_groups, 1, sized::size(columns, 2)});
  const int64_t terms = channels / groups * weight.shape().slice(2).product();
  NDArray y = matmul(reshape(weight, {groups, weight.size(0) / groups, terms}),
                     sized::reshape(columns, {items, groups, terms, windows}));
  y = flatten(y, 1, 2);
  if (call.has(3)) y = y + reshape(call[3], {weight.size(0), 1});
  return sized::reshape(y, joined({items, weight.size(0)}, taps.windows));
}

NDArray import_max_unpool(const Call& call) {
  const NDArray& x = call[0];
  const Window window = stated_window(call.node, x, call.node.integers("kernel_shape"));
  Sizes shape = call.has(2) ? call.sizes(2) : sized::shape(x);
  for (size_t axis = 0; axis < window.kernel.size() && !call.has(2); ++axis) {
    Size& size = shape[axis + 2];
    size = (size - 1) * window.stride[axis] + window.kernel[axis] - window.padding[axis] -
           window.padding_end[axis];
  }
  return sized::reshape(
      scatter_elements(blank({product(shape)}, x.dtype()), flatten(call[1], 0), flatten(x, 0)),
      shape);
}

constexpr Operator images_table[] = {
    {"Col2Im", rounded_once<import_col2im>, {.reads = {1, 2}, .reads_as_sizes = {1}}},
    {"DeformConv", rounded_once<import_deform_conv>, {.refusal = refuse_window}},
    {"MaxUnpool",
     import_max_unpool,
     {.reads = {2}, .reads_as_sizes = {2}, .refusal = refuse_window}},
};

}  // namespace

std::span<const Operator> image_operators() { return images_table; }

}  // namespace tenon::onnx
