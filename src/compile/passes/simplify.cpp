#include <algorithm>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/sizes/rules.hpp"
#include "core/shapes.hpp"
#include "ops/concat.hpp"
#include "ops/elementwise.hpp"
#include "ops/kinds.hpp"
#include "ops/softmax.hpp"
#include "ops/views.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/ops/softmax.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

Dims order_of(const Node& transposition) {
  return transposition.op->as<Transpose>()->full_order(transposition.output()->desc.rank());
}

template <class List>
List last_two_swapped(List list) {
  std::swap(list[list.size() - 2], list.back());
  return list;
}

bool have_equal_matrices(const Sizes& a, const Sizes& b) {
  return a.size() >= 2 && b.size() >= 2 && same(part_of(a, a.size() - 2), part_of(b, b.size() - 2));
}

/// PyTorch transposes a batch of matrices by flattening the batch, which strides may not express.
Value* matrices_behind(const Node& reshaping) {
  const Node* transposition = made_by(reshaping.inputs[0], Transpose::names);
  const Node* flattening =
      transposition ? made_by(transposition->inputs[0], Reshape::names) : nullptr;
  if (flattening == nullptr) return nullptr;
  const Sizes& flat = flattening->output()->sizes;
  const bool matches = have_equal_matrices(flattening->inputs[0]->sizes, flat) &&
                       order_of(*transposition) == last_two_swapped(all_axes(flat.size())) &&
                       have_equal_matrices(reshaping.output()->sizes, last_two_swapped(flat));
  return matches ? flattening->inputs[0] : nullptr;
}

NDArray with_shape(Graph& graph, Value* value, const Sizes& shape) {
  return same(value->sizes, shape) ? graph.array(value) : sized::reshape(graph.array(value), shape);
}

/// ONNX's version converter flattens what a softmax takes, and then restores its shape.
Value* rows_behind(const Node& reshaping) {
  const Node* rows = solely_made_by(reshaping.inputs[0], Softmax::names);
  const Node* flattening = rows != nullptr ? made_by(rows->inputs[0], Reshape::names) : nullptr;
  if (flattening == nullptr || !same_shape(flattening->inputs[0], reshaping.output()) ||
      reshaping.output()->sizes.empty())
    return nullptr;
  const Sizes& flat = rows->output()->sizes;
  const bool is_last =
      normalize_axis(rows->op->as<Softmax>()->axis, flat.size()) + 1 == flat.size();
  return is_last && same(flat.back(), reshaping.output()->sizes.back()) ? flattening->inputs[0]
                                                                        : nullptr;
}

NDArray simplify_reshape(Graph& graph, const Node& node) {
  const Sizes& shape = node.output()->sizes;
  if (Value* rows = rows_behind(node)) return softmax(graph.array(rows), -1);
  if (Value* matrices = matrices_behind(node))
    return swap_axes(with_shape(graph, matrices, last_two_swapped(shape)), -2, -1);
  if (const Node* inner = made_by(node.inputs[0], Reshape::names))
    return with_shape(graph, inner->inputs[0], shape);
  return same(node.inputs[0]->sizes, shape) ? graph.array(node.inputs[0]) : NDArray();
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

/// Arithmetic on arrays that were broadcast, as a mask is, is done before they are.
NDArray broadcast_later(Graph& graph, const Node& node) {
  const auto* elementwise = Elementwise::from(*node.op);
  const auto* cast = node.op->as<Copy>();
  if (elementwise != nullptr ? elementwise->formula().is_backward
                             : cast == nullptr || !cast->layout.strides.empty()) {
    return {};
  }
  std::vector<Value*> sources = node.inputs;
  Sizes shape;
  for (Value*& source : sources) {
    source = before_broadcast(source);
    shape = broadcast_sizes(shape, source->sizes);
  }
  const Sizes& whole = node.output()->sizes;
  if (same(aligned(shape, whole.size()), whole)) return {};
  return sized::broadcast_to(dispatch_one(*node.op, graph.arrays(sources)), whole);
}

}  // namespace

NDArray simplify(Graph& graph, const Node& node) {
  if (node.op->is(Reshape::names)) return simplify_reshape(graph, node);
  if (node.op->is(Transpose::names)) return simplify_transpose(graph, node);

  // Layouts are chosen for the whole graph, so a copy within one dtype does nothing either.
  Value* kept = nullptr;
  if (node.op->is(Slice::names) || node.op->is(Broadcast::names) || node.op->is(Copy::names))
    kept = node.inputs[0];
  if ((node.op->is(Concat::names) || node.op->is(AddN::names)) && node.inputs.size() == 1)
    kept = node.inputs[0];
  if ((node.op->is(kind::multiply) || node.op->is(kind::divide)) && scalar_of(node.inputs[1]) == 1)
    kept = node.inputs[0];
  if (node.op->is(kind::where)) kept = always_chosen(graph, node);
  const bool fits = kept != nullptr && same_shape(kept, node.output()) &&
                    kept->desc.dtype == node.output()->desc.dtype;
  return fits ? graph.array(kept) : broadcast_later(graph, node);
}

}  // namespace tenon
