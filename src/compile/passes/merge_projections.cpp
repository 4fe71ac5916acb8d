#include <algorithm>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/quantized.hpp"
#include "ops/attention.hpp"
#include "ops/linear.hpp"
#include "ops/quantized_layers.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// A linear layer with fixed weights, and the views that lead from it to an input of attention.
struct Projection {
  size_t position;
  const Node* layer = nullptr;
  std::vector<const Node*> views;  ///< The last one first.
};

bool is_fixed(const Value* value) { return value == nullptr || value->constant; }

/// Whether it is a quantised linear layer that ends with its bias.
bool is_quantized_projection(const Node* node) {
  return node != nullptr && !node->op->as<QuantizedLinear>()->activation &&
         node->output()->desc.dtype == DType::f32 && node->inputs[slot::residual] == nullptr &&
         std::ranges::all_of(
             std::array{slot::weight, slot::weight_scale, slot::weight_zero_point, slot::bias},
             [&](size_t input) { return is_fixed(node->inputs[input]); });
}

bool can_merge(const Node& a, const Node& b) {
  if (!a.op->is(b.op->names()) || a.inputs[0] != b.inputs[0]) return false;
  return a.op->as<QuantizedLinear>() == nullptr ||
         (a.inputs[slot::x_scale] == b.inputs[slot::x_scale] &&
          a.inputs[slot::x_zero_point] == b.inputs[slot::x_zero_point] &&
          a.inputs[slot::weight]->desc.dtype == b.inputs[slot::weight]->desc.dtype);
}

Projection projection_at(const Node& attention, size_t position) {
  Projection projection{position};
  const Value* value = attention.inputs[position];
  while (value->uses == 1 && value->producer != nullptr && value->producer->op->is_view()) {
    projection.views.push_back(value->producer);
    value = value->producer->inputs[0];
  }
  const Node* layer = solely_made_by(value, Linear::names);
  if (is_bare_layer(layer) && layer->inputs[1]->constant && is_fixed(layer->inputs[2])) {
    projection.layer = layer;
  }
  layer = solely_made_by(value, QuantizedLinear::names);
  if (is_quantized_projection(layer)) projection.layer = layer;
  return projection;
}

/// Joins the rows of the weights in the order in which they lie, which spares a transposition.
NDArray join_weights(Arrays weights, bool are_transposed) {
  if (!are_transposed) return concat(weights, 0);
  for (NDArray& weight : weights) weight = transpose(weight);
  return transpose(concat(weights, 1));
}

/// Joins an input that has a value per feature, or one for all, or is `missing` if left out.
NDArray join_features(Graph& graph, const std::vector<Projection>& merged, size_t input,
                      double missing, DType dtype) {
  Arrays parts;
  bool is_needed = false;
  for (const Projection& projection : merged) {
    Value* const value = projection.layer->inputs[input];
    const NDArray part = value != nullptr ? graph.array(value) : full({}, missing, dtype);
    parts.push_back(broadcast_to(reshape(part, {part.size()}),
                                 {projection.layer->output()->sizes.back().value()}));
    is_needed = is_needed || value != nullptr;
  }
  return is_needed || missing != 0 ? concat(parts) : NDArray();
}

NDArray merged_layer(Graph& graph, const std::vector<Projection>& merged) {
  const Node& first = *merged[0].layer;
  Arrays weights;
  for (const Projection& projection : merged)
    weights.push_back(graph.array(projection.layer->inputs[1]));
  const NDArray weight = join_weights(weights, !first.inputs[1]->desc.is_row_major());
  Arrays inputs = graph.arrays(first.inputs);
  if (first.op->as<QuantizedLinear>() == nullptr)
    return linear(inputs[0], weight, join_features(graph, merged, 2, 0, weight.dtype()));
  inputs[slot::weight] = weight;
  inputs[slot::weight_scale] = join_features(graph, merged, slot::weight_scale, 1, DType::f32);
  inputs[slot::weight_zero_point] =
      join_features(graph, merged, slot::weight_zero_point, 0, weight.dtype());
  inputs[slot::bias] = join_features(graph, merged, slot::bias, 0, DType::f32);
  return apply(QuantizedLinear{}, inputs);
}

}  // namespace

NDArray merge_projections(Graph& graph, const Node& node) {
  if (!node.op->is(Attention::names) && !node.op->is(MaskedAttention::names)) return {};
  // The key has the input of the value, if not that of the query too.
  const Node* key = projection_at(node, 1).layer;
  if (key == nullptr) return {};
  std::vector<Projection> merged;
  for (const size_t position : {2, 1, 0}) {
    Projection projection = projection_at(node, position);
    if (projection.layer == nullptr || !can_merge(*projection.layer, *key)) continue;
    merged.insert(merged.begin(), std::move(projection));
  }
  if (merged.size() < 2) return {};

  std::vector<int64_t> sizes;
  for (const Projection& projection : merged)
    sizes.push_back(projection.layer->output()->sizes.back().value());
  graph.clear_name();
  for (size_t i = merged.size(); i-- > 0;) graph.include_name(*merged[i].layer);
  const Arrays parts = split(merged_layer(graph, merged), sizes, -1);

  graph.clear_name();
  graph.include_name(node);
  Arrays inputs = graph.arrays(node.inputs);
  for (size_t i = 0; i < merged.size(); ++i) {
    NDArray& input = inputs[merged[i].position] = parts[i];
    for (size_t view = merged[i].views.size(); view-- > 0;) {
      input = dispatch_one(*merged[i].views[view]->op, {input});
    }
  }
  return dispatch_one(*node.op, inputs);
}

}  // namespace tenon
