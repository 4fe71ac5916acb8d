#include "onnx/operators/tables.hpp"
#include "onnx/operators/window.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/pool.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon::onnx {
namespace {

NDArray column_major(NDArray positions, const Sizes& sizes) {
  NDArray result = positions * 0;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    const NDArray size = scalar_of(sizes[axis]);
    result = result * size + remainder(positions, size);
    positions = positions / size;
  }
  return result;
}

Arrays import_max_pool(const Call& call) {
  const NDArray& x = call[0];
  if (!call.wants(1)) return pooled(call.node, "max_pool", x);
  const Arrays found = pooled(call.node, "max_pool_with_indices", x);
  const Sizes planes = part_of(sized::shape(x), 0, 2);
  const Sizes sizes = part_of(sized::shape(x), 2);
  const NDArray positions =
      call.node.flag("storage_order") ? column_major(found[1], sizes) : found[1];
  // ONNX counts positions through the whole array.
  const NDArray starts = sized::arange(product(planes)) * scalar_of(product(sizes));
  return {found[0], positions + sized::reshape(starts, joined(planes, Sizes(sizes.size(), 1)))};
}

double order_of(const Call& call) {
  const int64_t order = call.node.integer("p", 2);
  if (order < 1) fail({"p is ", order, ", but must be at least 1"});
  return static_cast<double>(order);
}

// Averages that always divide by the whole kernel, even where a last window overhangs the padding.
NDArray whole_window_averages(const NodeAttributes& node, const NDArray& x) {
  Window window = sliding_window(node, x, node.integers("kernel_shape"));
  for (size_t axis = 0; axis < window.kernel.size() && rounds_up(node, window); ++axis) {
    const Size size = window.padding[axis] + sized::size(x, static_cast<int64_t>(axis) + 2);
    const Size room = size + window.padding_end[axis] - window.extent(axis);
    const int64_t stride = window.stride[axis];
    const Size overhang = (-room % stride + stride) % stride;
    if (room + overhang < size) window.padding_end[axis] = window.padding_end[axis] + overhang;
  }
  const NDArray padded = sized::call(
      "pad", {x}, {}, {{"padding", window.padding}, {"padding_end", window.padding_end}})[0];
  return avg_pool(padded,
                  {.kernel = window.kernel, .stride = window.stride, .dilation = window.dilation});
}

// The standard does not say whether counted padding includes what a last window overhangs. It does
// in ONNX's reference, but not in PyTorch, whose exported models count on that and have no
// dilation.
NDArray import_average_pool(const Call& call) {
  const NodeAttributes& node = call.node;
  const Window window = stated_window(node, call[0], node.integers("kernel_shape"));
  const bool counts_overhang = rounds_up(node, window) && node.flag("count_include_pad") &&
                               window.dilation != Dims::filled(window.kernel.size(), 1);
  return counts_overhang ? whole_window_averages(node, call[0])
                         : pooled(node, "avg_pool", call[0])[0];
}

NDArray import_lp_pool(const Call& call) {
  const NDArray averages = whole_window_averages(call.node, pow(abs(call[0]), order_of(call)));
  const Dims kernel = call.node.integers("kernel_shape");
  return pow(averages * static_cast<double>(kernel.product()), 1 / order_of(call));
}

ReduceOptions over_spatial_axes(const NDArray& x) {
  check_rank(x, "the input", 3);
  ReduceOptions options{.keep_dims = true};
  for (size_t axis = 2; axis < x.rank(); ++axis) options.axes.push_back(axis);
  return options;
}

template <NDArray (*pool)(const NDArray&, const Output&),
          NDArray (*reduce)(const NDArray&, const ReduceOptions&, const Output&)>
NDArray global(const Call& call) {
  const NDArray& x = call[0];
  return x.rank() <= 5 ? pool(x, {}) : reduce(x, over_spatial_axes(x), {});
}

NDArray import_global_lp_pool(const Call& call) {
  const double order = order_of(call);
  return pow(sum(pow(abs(call[0]), order), over_spatial_axes(call[0])), 1 / order);
}

constexpr Operator pooling_table[] = {
    {"AveragePool", import_average_pool, {.refusal = refuse_window}},
    {"GlobalAveragePool", global<global_avg_pool, mean>},
    {"GlobalLpPool", rounded_once<import_global_lp_pool>, {.since = 2}},
    {"GlobalMaxPool", global<global_max_pool, max>},
    {"LpPool", rounded_once<import_lp_pool>, {.since = 2, .refusal = refuse_window}},
    {"MaxPool", import_max_pool, {.refusal = refuse_window}},
};

}  // namespace

std::span<const Operator> pooling_operators() { return pooling_table; }

}  // namespace tenon::onnx
