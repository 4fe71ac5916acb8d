#include "onnx/operators/tables.hpp"
#include "onnx/operators/window.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/pad.hpp"
#include "tenon/ops/pool.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

NDArray column_major(NDArray positions, const Dims& sizes) {
  NDArray result = positions * 0;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    const auto size = static_cast<double>(sizes[axis]);
    result = result * size + remainder(positions, size);
    positions = positions / size;
  }
  return result;
}

Arrays import_max_pool(const Call& call) {
  const NDArray& x = call[0];
  if (!call.wants(1)) return {max_pool(x, pool_options(call))};
  auto [y, positions] = max_pool_with_indices(x, pool_options(call));
  const Dims sizes = x.shape().slice(2);
  if (call.node.flag("storage_order")) positions = column_major(positions, sizes);
  // ONNX counts positions through the whole array.
  const NDArray planes = arange(0, static_cast<double>(x.size(0) * x.size(1)), 1, DType::i64);
  const Shape per_plane = x.shape().slice(0, 2).joined(Dims::filled(sizes.size(), 1));
  return {y, positions + reshape(planes * static_cast<double>(sizes.product()), per_plane)};
}

double order_of(const Call& call) {
  const int64_t order = call.node.integer("p", 2);
  if (order < 1) fail({"p is ", order, ", but must be at least 1"});
  return static_cast<double>(order);
}

// Averages that always divide by the whole kernel, even where a last window overhangs the padding.
NDArray whole_window_averages(const NDArray& x, const PoolOptions& options) {
  Dims padding_end;
  for (size_t axis = 0; axis < options.kernel.size(); ++axis) {
    const int64_t size = options.padding[axis] + x.shape()[axis + 2];
    const int64_t extent = (options.kernel[axis] - 1) * options.dilation[axis] + 1;
    const int64_t room = size + options.padding_end[axis] - extent;
    const int64_t stride = options.stride[axis];
    const int64_t overhang = ((-room % stride) + stride) % stride;
    const bool is_kept = options.ceil_mode && room + overhang < size;
    padding_end.push_back(options.padding_end[axis] + (is_kept ? overhang : 0));
  }
  return avg_pool(
      pad(x, {options.padding, padding_end}),
      {.kernel = options.kernel, .stride = options.stride, .dilation = options.dilation});
}

// The standard does not say whether counted padding includes what a last window overhangs. It does
// in ONNX's reference, but not in PyTorch, whose exported models count on that and have no
// dilation.
NDArray import_average_pool(const Call& call) {
  const PoolOptions options = pool_options(call);
  const bool counts_overhang = options.ceil_mode && options.count_padding &&
                               options.dilation != Dims::filled(options.kernel.size(), 1);
  return counts_overhang ? whole_window_averages(call[0], options) : avg_pool(call[0], options);
}

NDArray import_lp_pool(const Call& call) {
  const PoolOptions options = pool_options(call);
  const NDArray averages = whole_window_averages(pow(abs(call[0]), order_of(call)), options);
  return pow(averages * static_cast<double>(options.kernel.product()), 1 / order_of(call));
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
