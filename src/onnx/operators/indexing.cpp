#include "tenon/ops/indexing.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/compile.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

NDArray import_gather(const Call& call) {
  const NDArray& indices = call[1];
  const int64_t axis = call.node.integer("axis", 0);
  const bool is_view = indices.rank() == 0 && !is_floating(indices.dtype()) && !is_traced(indices);
  return is_view ? select(call[0], axis, indices.item<int64_t>()) : gather(call[0], indices, axis);
}

NDArray import_gather_elements(const Call& call) {
  return gather_elements(call[0], call[1], call.node.integer("axis", 0));
}

NDArray import_gather_nd(const Call& call) {
  return gather_nd(call[0], call[1], call.node.integer("batch_dims", 0));
}

constexpr Choice scatter_reduction{"reduction", "none add mul min max mean"};
constexpr Choice cache_mode{"mode", "linear circular"};

// `scatter` puts updates into an array with a given reduction, of which a mean takes two.
template <class Scatter>
NDArray scattered(const Call& call, const Scatter& scatter) {
  const NDArray& x = call[0];
  const NDArray& updates = call[2];
  const size_t reduction = scatter_reduction.of(call.node);
  if (call.node.text("reduction", "") != "mean") {
    return scatter(x, updates, static_cast<ScatterReduction>(reduction));
  }
  const DType wide = is_floating(x.dtype())    ? DType::f64
                     : x.dtype() == DType::u64 ? DType::u64
                                               : DType::i64;
  const NDArray counts =
      scatter(filled_like(x, 1, wide), filled_like(updates, 1, wide), ScatterReduction::add);
  const NDArray totals = scatter(x.astype(wide), updates.astype(wide), ScatterReduction::add);
  // Integers round down.
  return ((is_floating(wide) ? totals : totals - remainder(totals, counts)) / counts)
      .astype(x.dtype());
}

NDArray import_scatter_elements(const Call& call) {
  return scattered(call, [&](const NDArray& x, const NDArray& updates, ScatterReduction reduction) {
    return scatter_elements(x, call[1], updates, {call.node.integer("axis", 0), reduction});
  });
}

NDArray import_scatter_nd(const Call& call) {
  return scattered(call, [&](const NDArray& x, const NDArray& updates, ScatterReduction reduction) {
    return scatter_nd(x, call[1], updates, reduction);
  });
}

// The vector `values` as an array of `rank` axes in which it runs along `axis`.
NDArray along(const NDArray& values, size_t axis, size_t rank) {
  Sizes shape(rank, 1);
  shape[axis] = sized::size(values);
  return sized::reshape(values, shape);
}

NDArray positions_along(const NDArray& x, size_t axis) {
  return along(positions_of(x, static_cast<int64_t>(axis)), axis, x.rank());
}

NDArray import_tensor_scatter(const Call& call) {
  const NDArray& cache = call[0];
  const NDArray& update = call[1];
  const int64_t axis = axis_index(call.node.integer("axis", -2), cache.rank());
  NDArray positions = positions_along(update, axis);
  if (call.has(2)) positions = positions + along(call[2], 0, update.rank());
  if (cache_mode.of(call.node) == 1) {
    positions = remainder(positions, scalar_of(sized::size(cache, axis)));
  }
  return scatter_elements(cache, sized::broadcast_to(positions, sized::shape(update)), update,
                          {axis});
}

NDArray import_reverse_sequence(const Call& call) {
  const NDArray& x = call[0];
  const size_t time = axis_index(call.node.integer("time_axis", 0), x.rank());
  const NDArray lengths =
      along(call[1], axis_index(call.node.integer("batch_axis", 1), x.rank()), x.rank());
  const NDArray steps = positions_along(x, time);
  const NDArray sources = where(less(steps, lengths), lengths - 1 - steps, steps);
  return gather_elements(x, sized::broadcast_to(sources, sized::shape(x)), time);
}

NDArray import_one_hot(const Call& call) {
  const NDArray values = reshape(call[2], {2});
  NDArray indices = call[0].astype(DType::i64);
  const auto depth = call[1].item<int64_t>();
  // Before opset 11 a negative index is out of range.
  if (call.node.opset < 11) indices = where(less(indices, 0), static_cast<double>(depth), indices);
  const NDArray is_on =
      one_hot(indices, depth, {call.node.integer("axis", -1), DType::boolean, true});
  return where(is_on, select(values, 0, 1), select(values, 0, 0));
}

NDArray import_non_zero(const Call& call) { return nonzero(call[0]); }

NDArray import_compress(const Call& call) {
  check_rank(call[1], "the condition", 1, 1);
  const NDArray x =
      call.node.has_attribute("axis") ? call[0] : sized::reshape(call[0], {sized::size(call[0])});
  return gather(x, select(nonzero(call[1]), 0, 0), call.node.integer("axis", 0));
}

constexpr Operator indexing_table[] = {
    {"Compress", import_compress, {.reads = {1}, .is_dynamic = true}},
    {"Gather", import_gather},
    {"GatherElements", import_gather_elements},
    {"GatherND", import_gather_nd},
    {"NonZero", import_non_zero, {.reads = {0}, .is_dynamic = true}},
    {"OneHot", import_one_hot, {.reads = {1}}},
    {"ReverseSequence", import_reverse_sequence},
    {"Scatter", import_scatter_elements, {.refusal = refuse_others<scatter_reduction>}},
    {"ScatterElements", import_scatter_elements, {.refusal = refuse_others<scatter_reduction>}},
    {"ScatterND", import_scatter_nd, {.refusal = refuse_others<scatter_reduction>}},
    {"TensorScatter", import_tensor_scatter, {.refusal = refuse_others<cache_mode>}},
};

}  // namespace

std::span<const Operator> indexing_operators() { return indexing_table; }

}  // namespace tenon::onnx
