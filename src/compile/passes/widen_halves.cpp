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
  return desc.dtype == DType::f16 ? !cpu().f16 : desc.dtype == DType::bf16 && !cpu().bf16;
}

/// Each widened node is followed by a cast back to its dtype. Later ones read from before that
/// cast, and so it dies unless some reader needs the halves.
class Widening {
 public:
  NDArray rewrite(Graph& graph, const Node& node) {
    if (latest_ != nullptr) narrowed_.insert(std::exchange(latest_, nullptr)->replacement);
    const Desc& result = node.output()->desc;
    // A cast has no input of its own dtype, so it stays, with its rounding.
    const auto is_narrowed = [&](const Value* input) { return narrowed_.contains(input); };
    const auto is_halved = [&](const Value* input) {
      return input && input->desc.dtype == result.dtype;
    };
    const bool only_moves =
        node.op->is_view() || node.op->is(Copy::names) || node.op->traits().only_moves;
    if (!lacks_products(result) || node.op->traits().jumps || std::ranges::none_of(node.inputs, is_halved) ||
        (only_moves && std::ranges::none_of(node.inputs, is_narrowed)) ||
        std::any_of(node.outputs.begin() + 1, node.outputs.end(), std::mem_fn(&Value::uses))) {
      return {};
    }
    if (result.dtype == DType::f16) graph.keep_precision();
    Arrays inputs = graph.arrays(node.inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_halved(node.inputs[i])) inputs[i] = wide(graph, node.inputs[i]);
    }
    const NDArray computed = node.op->is(Copy::names) ? inputs[0] : dispatch_one(*node.op, inputs);
    if (computed.dtype() != DType::f32) return {};
    latest_ = node.output();
    return computed.astype(result.dtype);
  }

 private:
  NDArray wide(Graph& graph, Value* value) const {
    if (narrowed_.contains(value) && value->producer != nullptr)
      return graph.array(value->producer->inputs[0]);
    return graph.array(value).astype(DType::f32);
  }

  const Value* latest_ = nullptr;  ///< The value whose replacement joins `narrowed_` next.
  std::unordered_set<const Value*> narrowed_;
};

}  // namespace

void widen_halves(Graph& graph) {
  const auto has_halves = [](const Node* node) { return lacks_products(node->output()->desc); };
  if (std::ranges::none_of(graph.nodes(), has_halves)) return;
  Widening widening;
  graph.rewrite([&](Graph& same, const Node& node) { return widening.rewrite(same, node); });
}

}  // namespace tenon
