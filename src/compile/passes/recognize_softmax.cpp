#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "ops/kinds.hpp"
#include "ops/reduce.hpp"
#include "tenon/ops/softmax.hpp"

namespace tenon {
namespace {

/// A reduction over one axis, which keeps it.
struct AxisReduction {
  Value* of = nullptr;
  int64_t axis = 0;
};

template <class Reduce>
AxisReduction along_one_axis(const Value* value) {
  const Node* node = made_by(value, Reduce::names);
  if (node == nullptr || !node->op->as<Reduce>()->options.keep_dims) return {};
  const Dims axes = node->op->as<Reduce>()->reduction().reduced_axes(node->inputs[0]->desc.rank());
  return axes.size() == 1 ? AxisReduction{node->inputs[0], axes[0]} : AxisReduction{};
}

Value* operand_of(const Value* value, const OpNames& op) {
  const Node* node = made_by(value, op);
  return node != nullptr ? node->inputs[0] : nullptr;
}

}  // namespace

// With shifted = x - max(x) and total = sum(exp(shifted)), these are exp(shifted) / total and
// shifted - log(total).
NDArray recognize_softmax(Graph& graph, const Node& node) {
  const bool is_logarithm = node.op->is(kind::subtract);
  if (!is_logarithm && !node.op->is(kind::divide)) return {};
  const AxisReduction total =
      along_one_axis<Sum>(is_logarithm ? operand_of(node.inputs[1], kind::log) : node.inputs[1]);
  const Value* shifted = operand_of(total.of, kind::exp);
  const Node* difference = made_by(shifted, kind::subtract);
  if (difference == nullptr || node.inputs[0] != (is_logarithm ? shifted : total.of)) return {};
  const AxisReduction top = along_one_axis<Max>(difference->inputs[1]);
  if (top.of != difference->inputs[0] || top.axis != total.axis) return {};
  const NDArray x = graph.array(top.of);
  return is_logarithm ? log_softmax(x, top.axis) : softmax(x, top.axis);
}

}  // namespace tenon
