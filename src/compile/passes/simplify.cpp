#include <algorithm>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "core/shapes.hpp"
#include "ops/concat.hpp"
#include "ops/elementwise.hpp"
#include "ops/kinds.hpp"
#include "ops/views.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

Dims order_of(const Node& transposition) {
  return transposition.op->as<Transpose>()->full_order(transposition.output()->desc.rank());
}

Dims last_two_swapped(Dims dims) {
  std::swap(dims[dims.size() - 2], dims.back());
  return dims;
}

/// PyTorch transposes a batch of matrices by flattening the batch, which strides may not express.
Value* matrices_behind(const Node& reshaping) {
  const Node* transposition = made_by(reshaping.inputs[0], Transpose::names);
  const Node* flattening =
      transposition ? made_by(transposition->inputs[0], Reshape::names) : nullptr;
  if (flattening == nullptr) return nullptr;
  const Shape& original = flattening->inputs[0]->shape();
  const Shape& flat = flattening->output()->shape();
  const bool matches = original.size() >= 2 && flat.size() >= 2 &&
                       flat.slice(flat.size() - 2) == original.slice(original.size() - 2) &&
                       order_of(*transposition) == last_two_swapped(all_axes(flat.size())) &&
                       reshaping.output()->shape() == last_two_swapped(original);
  return matches ? flattening->inputs[0] : nullptr;
}

NDArray simplify_reshape(Graph& graph, const Node& node) {
  if (Value* matrices = matrices_behind(node)) return swap_axes(graph.array(matrices), -2, -1);
  const Node* inner = made_by(node.inputs[0], Reshape::names);
  Value* const source = inner != nullptr ? inner->inputs[0] : node.inputs[0];
  if (source->shape() == node.output()->shape()) return graph.array(source);
  return inner != nullptr ? reshape(graph.array(source), node.output()->shape()) : NDArray();
}

NDArray simplify_transpose(Graph& graph, const Node& node) {
  const Node* inner = made_by(node.inputs[0], Transpose::names);
  const Dims order = inner != nullptr ? permuted(order_of(*inner), order_of(node)) : order_of(node);
  Value* const source = inner != nullptr ? inner->inputs[0] : node.inputs[0];
  if (order == all_axes(order.size())) return graph.array(source);
  return inner != nullptr ? transpose(graph.array(source), order) : NDArray();
}

/// The operand of a `where` whose condition is a constant that always picks it.
Value* always_chosen(Graph& graph, const Node& choice) {
  if (!choice.inputs[0]->constant) return nullptr;
  const std::vector<bool> condition = graph.array(choice.inputs[0]).to_vector<bool>();
  const auto count = std::ranges::count(condition, true);
  return count == 0                       ? choice.inputs[2]
         : count == std::ssize(condition) ? choice.inputs[1]
                                          : nullptr;
}

}  // namespace

NDArray simplify(Graph& graph, const Node& node) {
  if (node.op->is(Reshape::names)) return simplify_reshape(graph, node);
  if (node.op->is(Transpose::names)) return simplify_transpose(graph, node);

  // Layouts are chosen for the whole graph, so a copy within one dtype does nothing either.
  Value* same = nullptr;
  if (node.op->is(Slice::names) || node.op->is(Broadcast::names) || node.op->is(Copy::names))
    same = node.inputs[0];
  if ((node.op->is(Concat::names) || node.op->is(AddN::names)) && node.inputs.size() == 1)
    same = node.inputs[0];
  if ((node.op->is(kind::multiply) || node.op->is(kind::divide)) && scalar_of(node.inputs[1]) == 1)
    same = node.inputs[0];
  if (node.op->is(kind::where)) same = always_chosen(graph, node);
  const Desc& result = node.output()->desc;
  const bool fits =
      same != nullptr && same->shape() == result.shape && same->desc.dtype == result.dtype;
  return fits ? graph.array(same) : NDArray();
}

}  // namespace tenon
