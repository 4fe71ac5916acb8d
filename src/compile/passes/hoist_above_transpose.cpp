#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "core/shapes.hpp"
#include "ops/kinds.hpp"
#include "ops/linear.hpp"
#include "ops/views.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

bool is_arithmetic(const Node& node) {
  return node.op->is(kind::add) || node.op->is(kind::multiply);
}

/// Whether `value` is a linear layer's result, after at most a bias and a scale.
bool ends_linear_layer(const Value* value) {
  for (int steps = 0; steps < 3 && value->uses == 1 && value->producer != nullptr; ++steps) {
    const Node& node = *value->producer;
    if (node.op->is(Linear::names)) return true;
    if (!is_arithmetic(node) || (!node.inputs[0]->constant && !node.inputs[1]->constant))
      return false;
    value = node.inputs[node.inputs[0]->constant ? 1 : 0];
  }
  return false;
}

}  // namespace

NDArray hoist_above_transpose(Graph& graph, const Node& node) {
  if (!is_arithmetic(node)) return {};
  const size_t rank = node.output()->desc.rank();
  for (const size_t side : {0, 1}) {
    const Node* transposition = solely_made_by(node.inputs[side], Transpose::names);
    if (transposition == nullptr || !same_shape(transposition->output(), node.output()) ||
        !ends_linear_layer(transposition->inputs[0])) {
      continue;
    }
    const Dims order = transposition->op->as<Transpose>()->full_order(rank);
    Value* const other = node.inputs[1 - side];
    const NDArray widened = sized::reshape(graph.array(other), aligned(other->sizes, rank));
    const NDArray result = dispatch_one(*node.op, {graph.array(transposition->inputs[0]),
                                                   transpose(widened, inverse_order(order))});
    return transpose(result, order);
  }
  return {};
}

}  // namespace tenon
