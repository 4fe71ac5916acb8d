#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "ops/blocks.hpp"
#include "ops/elementwise.hpp"
#include "ops/kinds.hpp"
#include "ops/layer_norm.hpp"

namespace tenon {
namespace {

/// Convolution, linear and layer norm all take a residual as this input.
constexpr size_t residual = 3;

bool adds_equal_shapes(const Node* node) {
  return node != nullptr && (node->op->is(kind::add) || node->op->is(AddN::names)) &&
         node->inputs.size() == 2 && same_shape(node->inputs[0], node->inputs[1]);
}

bool can_take_residual(const Node* node) {
  return is_bare_layer(node) ||
         (node != nullptr && node->op->is(BlockLinear::names) && node->inputs[residual] == nullptr);
}

}  // namespace

NDArray fuse_residual(Graph& graph, const Node& node) {
  if (node.op->is(LayerNorm::names)) {
    const Node* sum = solely_made_by(node.inputs[0], kind::add);
    if (!adds_equal_shapes(sum) || node.inputs[residual] != nullptr) return {};
    Arrays inputs = graph.arrays(node.inputs);
    inputs[0] = graph.array(sum->inputs[0]);
    inputs[residual] = graph.array(sum->inputs[1]);
    graph.include_name(*sum);
    return dispatch_one(*node.op, inputs);
  }

  if (!adds_equal_shapes(&node)) return {};
  for (const size_t side : {0, 1}) {
    const Node* layer = node.inputs[side]->producer;
    if (node.inputs[side]->uses != 1 || !can_take_residual(layer)) continue;
    Arrays inputs = graph.arrays(layer->inputs);
    inputs[residual] = graph.array(node.inputs[1 - side]);
    graph.include_name(*layer);
    return graph.call_instead(*layer->op, inputs);
  }
  return {};
}

}  // namespace tenon
