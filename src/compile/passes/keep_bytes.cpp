#include <algorithm>
#include <cmath>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/quantized.hpp"
#include "ops/concat.hpp"
#include "ops/elementwise.hpp"
#include "ops/kinds.hpp"
#include "ops/views.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

/// Such a scale keeps the order of the integers, and lets them come back from their numbers.
bool is_ordinary(std::optional<double> scale) { return scale > 1e-30 && scale < 1e30; }

/// A window of padding alone gives minus infinity, which no byte stands for.
bool picks_elements(const Node& node) {
  if (node.op->is_view()) return !node.op->is(Broadcast::names);
  if (node.op->as<AdaptiveMaxPool>() != nullptr) return true;
  const auto* pool = node.op->as<MaxPool>();
  if (pool == nullptr) return false;
  if (!node.op->open_attributes().empty()) return false;
  const PoolGeometry geometry = pool->geometry({&node.inputs[0]->desc, 1});
  if (has_open(part_of(node.inputs[0]->sizes, 2))) {
    const Window& window = geometry.window.value_or(Window{});
    return window.dilation.product() == 1 &&
           std::ranges::equal(window.padding, window.kernel, std::less{}) &&
           std::ranges::equal(window.padding_end, window.kernel, std::less{});
  }
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    for (int64_t at = 0; at < geometry.output[axis]; ++at) {
      if (geometry.span(axis, at).count == 0) return false;
    }
  }
  return true;
}

NDArray dequantize_later(Graph& graph, const Node& node) {
  const Node* source = node.inputs[0]->producer;
  if (!dequantizes_whole(source) || !is_ordinary(scalar_of(source->inputs[1]))) return {};
  Arrays inputs = graph.arrays(source->inputs);
  inputs[0] = dispatch_one(*node.op, {inputs[0]});
  graph.clear_name();
  graph.include_name(*source);
  return dispatch_one(*source->op, inputs);
}

/// Whether `rounding` gives back the very bytes that `source` dequantised.
bool undoes(const Node& rounding, const Node* source) {
  if (!dequantizes_whole(source)) return false;
  const std::optional<double> scale = scalar_of(source->inputs[1]);
  const std::optional<int64_t> zero_point = zero_point_of(*source);
  return source->inputs[0]->desc.dtype == rounding.output()->desc.dtype && is_ordinary(scale) &&
         scale == scalar_of(rounding.inputs[1]) && zero_point &&
         zero_point == zero_point_of(rounding);
}

/// What `rounding` would make of `value`, if that can be had from bytes alone.
NDArray from_bytes(Graph& graph, const Node& rounding, Value* value) {
  if (undoes(rounding, value->producer)) return graph.array(value->producer->inputs[0]);
  const NDArray scale = graph.array(rounding.inputs[1]);
  const NDArray zero_point = graph.array(rounding.inputs[2]);
  const auto sole_maker = [&] { return value->uses == 1 ? value->producer : nullptr; };

  if (const Node* pool = sole_maker()) {
    const auto* sliding = pool->op->as<AvgPool>();
    const bool is_global =
        pool->op->as<AdaptiveAvgPool>() != nullptr && spatial_sizes(value->desc).product() == 1;
    const auto x = sliding || is_global ? dequantized_whole(graph, pool->inputs[0]) : std::nullopt;
    if (x) {
      graph.include_name(*pool);
      return dispatch_one(
          made_like(*pool->op,
                    QuantizedAvgPool{sliding != nullptr ? sliding->options : PoolOptions{}}),
          {x->values, x->scale, x->zero_point, scale, zero_point});
    }
  }

  Activation bounds;
  if (const Node* last = sole_maker()) {
    bounds = activation_of(*last->op).value_or(Activation{});
    if (!only_bounds(bounds)) return {};
    if (bounds) value = last->inputs[0];
  }
  const Node* sum = solely_made_by(value, kind::add);
  const auto a = dequantized_whole(graph, sum != nullptr ? sum->inputs[0] : value);
  const auto b = sum != nullptr ? dequantized_whole(graph, sum->inputs[1]) : Dequantized{};
  if (!a || !b || (sum != nullptr && !same_shape(sum->inputs[0], sum->inputs[1]))) return {};
  if (sum != nullptr) graph.include_name(*sum);
  return apply(QuantizedAdd{bounds}, {a->values, a->scale, a->zero_point, b->values, b->scale,
                                      b->zero_point, scale, zero_point});
}

}  // namespace

NDArray keep_bytes(Graph& graph, const Node& node) {
  if (picks_elements(node)) return dequantize_later(graph, node);
  if (!quantizes_whole(&node)) return {};
  const Node* joining = solely_made_by(node.inputs[0], Concat::names);
  if (joining == nullptr) return from_bytes(graph, node, node.inputs[0]);

  Arrays parts;
  for (Value* part : joining->inputs) {
    parts.push_back(from_bytes(graph, node, part));
    if (parts.back().defined()) continue;
    parts.back() = dispatch_one(
        *node.op, {graph.array(part), graph.array(node.inputs[1]), graph.array(node.inputs[2])});
  }
  graph.include_name(*joining);
  return dispatch_one(*joining->op, parts);
}

}  // namespace tenon
