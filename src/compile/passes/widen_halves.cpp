#include "compile/passes/widen_halves.hpp"

#include <algorithm>
#include <functional>
#include <unordered_set>
#include <utility>

#include "core/elements.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon {
namespace {

bool lacks_products(const Desc& desc) {
  return desc.dtype == DType::f16 ? !cpu().amx_f16 : desc.dtype == DType::bf16 && !cpu().bf16;
}

bool only_moves(const Node& node) {
  return node.op->is_view() || node.op->is(Copy::names) || node.op->traits().only_moves;
}

bool has_dtype_of_result(const Node& node, const Value* input) {
  return input != nullptr && input->desc.dtype == node.output()->desc.dtype;
}

/// A cast has no input of its own dtype, so it stays, with its rounding.
bool can_widen(const Node& node) {
  return lacks_products(node.output()->desc) && !node.op->traits().jumps &&
         std::ranges::any_of(node.inputs, std::bind_front(has_dtype_of_result, std::cref(node))) &&
         std::none_of(node.outputs.begin() + 1, node.outputs.end(), std::mem_fn(&Value::uses));
}

/// The values that some step reads as halves. All steps then do, or else a guard such as `x >= 1`
/// could hold where the `x - 1` that it guards is negative.
std::unordered_set<const Value*> read_as_halves(std::span<Node* const> nodes) {
  std::unordered_set<const Value*> values;
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& node = *nodes[i];
    if (!can_widen(node) || (only_moves(node) && values.contains(node.output())))
      values.insert(node.inputs.begin(), node.inputs.end());
  }
  return values;
}

/// Each widened node is followed by a cast back to its dtype. Later ones read from before that
/// cast, and so it dies unless some reader needs the halves.
class Widening {
 public:
  explicit Widening(const Graph& graph) : rounded_(read_as_halves(graph.nodes())) {}

  NDArray rewrite(Graph& graph, const Node& node) {
    if (latest_ != nullptr) narrowed_.insert(std::exchange(latest_, nullptr)->replacement);
    const Desc& result = node.output()->desc;
    const auto is_narrowed = [&](const Value* input) { return narrowed_.contains(input); };
    if (!can_widen(node) || (only_moves(node) && std::ranges::none_of(node.inputs, is_narrowed)))
      return {};
    if (result.dtype == DType::f16) graph.keep_precision();
    Arrays inputs = graph.arrays(node.inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (has_dtype_of_result(node, node.inputs[i])) inputs[i] = wide(graph, node.inputs[i]);
    }
    const NDArray computed = node.op->is(Copy::names) ? inputs[0] : dispatch_one(*node.op, inputs);
    if (computed.dtype() != DType::f32) return {};
    if (!rounded_.contains(node.output())) latest_ = node.output();
    return computed.astype(result.dtype);
  }

 private:
  NDArray wide(Graph& graph, Value* value) const {
    if (narrowed_.contains(value) && value->producer != nullptr)
      return graph.array(value->producer->inputs[0]);
    return graph.array(value).astype(DType::f32);
  }

  std::unordered_set<const Value*> rounded_;
  const Value* latest_ = nullptr;  ///< The value whose replacement joins `narrowed_` next.
  std::unordered_set<const Value*> narrowed_;
};

}  // namespace

void widen_halves(Graph& graph) {
  const auto has_halves = [](const Node* node) { return lacks_products(node->output()->desc); };
  if (std::ranges::none_of(graph.nodes(), has_halves)) return;
  Widening widening(graph);
  graph.rewrite([&](Graph& same, const Node& node) { return widening.rewrite(same, node); });
}

}  // namespace tenon
