#include <algorithm>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/quantized.hpp"
#include "ops/linear.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// Kernels can prepare for symmetric weights only if the zero point is left out.
bool is_all_zero(const NDArray& zero_point) {
  if (!zero_point.defined() || !constant_behind(zero_point)) return false;
  const std::vector<int64_t> values = zero_point.astype(DType::i64).to_vector<int64_t>();
  return std::ranges::all_of(values, [](int64_t value) { return value == 0; });
}

}  // namespace

NDArray quantize_layers(Graph& graph, const Node& node) {
  if (std::optional<QuantizedLayer> layer = QuantizedLayer::of(graph, &node)) {
    if (!is_all_zero(layer->inputs[slot::weight_zero_point])) return {};
    layer->inputs[slot::weight_zero_point] = {};
    return layer->make(graph);
  }

  const auto* conv = node.op->as<Conv>();
  const auto* linear = node.op->as<Linear>();
  const bool is_matmul = node.op->as<Matmul>() != nullptr;
  if (conv == nullptr && linear == nullptr && !is_matmul) return {};
  const std::optional<Dequantized> weight = dequantized(graph, node.inputs[1]);
  const size_t rank = node.inputs[1]->desc.rank();
  const size_t channel_axis = is_matmul ? rank - 1 : 0;
  if (!weight || rank < 2 || weight->axis.value_or(channel_axis) != channel_axis) return {};

  const Sizes& input = node.inputs[0]->sizes;
  const Size terms =
      conv != nullptr ? sized::product(part_of(node.inputs[1]->sizes, 1)) : input.back();
  std::optional<Dequantized> x = dequantized_whole(graph, node.inputs[0]);
  if (!x || terms > most_quantized_terms) {
    const bool compresses = rank == 2 && node.inputs[1]->constant && has_few_rows(input);
    if (!compresses) return {};
    x = Dequantized{graph.array(node.inputs[0])};
  }

  Arrays inputs = {x->values, weight->values, x->scale, x->zero_point, weight->scale};
  inputs.push_back(is_all_zero(weight->zero_point) ? NDArray() : weight->zero_point);
  // A bias and a residual come next, in the same order.
  for (size_t i = 2; i < node.inputs.size(); ++i) inputs.push_back(graph.array(node.inputs[i]));
  if (conv != nullptr)
    return dispatch_one(made_like(*node.op, QuantizedConv{conv->options, conv->activation}),
                        inputs);
  if (linear != nullptr) return apply(QuantizedLinear{linear->activation}, inputs);
  if (rank > 2) return apply(QuantizedMatmul{}, inputs);
  inputs[slot::weight] = transpose(weight->values);
  return apply(QuantizedLinear{}, inputs);
}

}  // namespace tenon
