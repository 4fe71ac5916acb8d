#include "compile/match.hpp"
#include "compile/passes.hpp"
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

Projection projection_at(const Node& attention, size_t position) {
  Projection projection{position};
  const Value* value = attention.inputs[position];
  while (value->uses == 1 && value->producer != nullptr && value->producer->op->is_view()) {
    projection.views.push_back(value->producer);
    value = value->producer->inputs[0];
  }
  const Node* layer = solely_made_by(value, "linear");
  if (is_bare_layer(layer) && layer->inputs[1]->constant &&
      (!layer->inputs[2] || layer->inputs[2]->constant)) {
    projection.layer = layer;
  }
  return projection;
}

/// Joins the rows of the weights in the order in which they lie, which spares a transposition.
NDArray join_weights(Arrays weights, bool are_transposed) {
  if (!are_transposed) return concat(weights, 0);
  for (NDArray& weight : weights) weight = transpose(weight);
  return transpose(concat(weights, 1));
}

}  // namespace

NDArray merge_projections(Graph& graph, const Node& node) {
  if (node.op->name() != "attention") return {};
  // The key has the input of the value, if not that of the query too.
  const Node* key = projection_at(node, 1).layer;
  if (key == nullptr) return {};
  std::vector<Projection> merged;
  for (const size_t position : {2, 1, 0}) {
    Projection projection = projection_at(node, position);
    if (projection.layer == nullptr || projection.layer->inputs[0] != key->inputs[0]) continue;
    merged.insert(merged.begin(), std::move(projection));
  }
  if (merged.size() < 2) return {};

  Arrays weights;
  Arrays biases;
  std::vector<int64_t> sizes;
  graph.clear_name();
  for (const Projection& projection : merged) {
    const std::vector<Value*>& inputs = projection.layer->inputs;
    weights.push_back(graph.array(inputs[1]));
    sizes.push_back(inputs[1]->shape()[0]);
    biases.push_back(inputs[2] ? graph.array(inputs[2])
                               : zeros({sizes.back()}, inputs[1]->desc.dtype));
  }
  for (size_t i = merged.size(); i-- > 0;) graph.include_name(*merged[i].layer);
  const NDArray weight = join_weights(weights, !key->inputs[1]->desc.is_row_major());
  const Arrays parts =
      split(linear(graph.array(key->inputs[0]), weight, concat(biases)), sizes, -1);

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
