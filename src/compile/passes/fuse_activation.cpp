#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "ops/batch_norm.hpp"
#include "ops/conv.hpp"
#include "ops/deconv.hpp"
#include "ops/elementwise.hpp"
#include "ops/linear.hpp"

namespace tenon {
namespace {

template <class T>
NDArray with_activation(Graph& graph, const Node& layer, const Activation& activation) {
  const T* op = layer.op->as<T>();
  if (op == nullptr || op->activation) return {};
  T fused = *op;
  fused.activation = activation;
  graph.include_name(layer);
  return graph.call_instead(made_like(*layer.op, fused), graph.arrays(layer.inputs));
}

}  // namespace

NDArray fuse_activation(Graph& graph, const Node& node) {
  const std::optional<Activation> activation = activation_of(*node.op);
  const Value* x = node.inputs[0];
  if (!activation || x->uses != 1 || x->producer == nullptr) return {};
  for (const auto fuse : {with_activation<Conv>, with_activation<Deconv>, with_activation<Linear>,
                          with_activation<BatchNorm>}) {
    NDArray result = fuse(graph, *x->producer, *activation);
    if (result.defined()) return result;
  }
  return {};
}

}  // namespace tenon
