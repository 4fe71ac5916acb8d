#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "core/shapes.hpp"
#include "ops/gather.hpp"
#include "ops/kinds.hpp"
#include "ops/matmul.hpp"
#include "ops/update.hpp"
#include "ops/views.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// The gradient of a weight that was used transposed then lies as the weight does.
NDArray multiply_turned(Graph& graph, const Node& transposition) {
  const Node* product = solely_made_by(transposition.inputs[0], Matmul::names);
  if (product == nullptr || product->inputs[0]->desc.rank() != 2 ||
      product->inputs[1]->desc.rank() != 2)
    return {};
  return matmul(transpose(graph.array(product->inputs[1])),
                transpose(graph.array(product->inputs[0])));
}

/// A table of embeddings that is a head too gets the few rows of its other gradient added.
NDArray add_rows(Graph& graph, const Node& sum) {
  for (const size_t side : {0, 1}) {
    const Node* rows = solely_made_by(sum.inputs[side], GatherBackward::names);
    if (rows == nullptr || !same_shape(sum.inputs[0], sum.inputs[1]) ||
        rows->inputs[1]->desc.rank() == max_rank ||
        normalize_axis(rows->op->as<GatherBackward>()->axis, sum.output()->desc.rank()) != 0) {
      continue;
    }
    graph.include_name(*rows);
    return scatter_nd(graph.array(sum.inputs[1 - side]),
                      unsqueeze(graph.array(rows->inputs[1]), {-1}), graph.array(rows->inputs[0]),
                      ScatterReduction::add);
  }
  return {};
}

/// Clipping then costs no pass over the gradients.
void take_scale(Graph& graph, const Node& update) {
  const Node* scaling = solely_made_by(update.inputs[1], kind::multiply);
  if (scaling == nullptr || scaling->inputs[1]->desc.rank() != 0 || update.inputs.back() != nullptr)
    return;
  Arrays inputs = graph.arrays(update.inputs);
  inputs[1] = graph.array(scaling->inputs[0]);
  inputs.back() = graph.array(scaling->inputs[1]);
  graph.replace_outputs(dispatch(*update.op, inputs));
}

}  // namespace

NDArray fuse_gradients(Graph& graph, const Node& node) {
  if (node.op->is(Transpose::names)) return multiply_turned(graph, node);
  if (node.op->is(kind::add)) return add_rows(graph, node);
  if (node.op->is(SgdUpdate::names) || node.op->is(AdamWUpdate::names)) take_scale(graph, node);
  return {};
}

}  // namespace tenon
