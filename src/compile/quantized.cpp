#include "compile/quantized.hpp"

#include "compile/match.hpp"
#include "ops/quantize.hpp"
#include "ops/views.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

std::optional<Dequantized> describe(const Op& op, const Arrays& inputs) {
  const auto* dequantize = op.as<DequantizeAffine>();
  if (dequantize == nullptr || !is_byte(inputs[0].dtype())) return std::nullopt;
  Dequantized result{inputs[0], inputs[1], inputs[2]};
  if (sized::size(result.scale) == 1) return result;
  if (dequantize->options.block_size > 0) return std::nullopt;
  result.axis = normalize_axis(dequantize->options.axis, result.values.rank());
  return result;
}

std::optional<Dequantized> describe(const Constant& constant) {
  if (constant.op() == nullptr) return std::nullopt;
  if (const auto* transposition = constant.op()->as<Transpose>()) {
    std::optional<Dequantized> result = describe(*constant.inputs()[0]);
    if (!result) return std::nullopt;
    const Dims order = transposition->full_order(constant.desc().rank());
    result->values = transpose(result->values, order);
    if (result->axis) result->axis = inverse_order(order)[*result->axis];
    return result;
  }
  Arrays inputs;
  for (const ConstantPointer& input : constant.inputs())
    inputs.push_back(input ? lazy_array(input) : NDArray());
  return describe(*constant.op(), inputs);
}

template <class T>
NDArray remake(const QuantizedLayer& layer) {
  T op = *layer.node->op->as<T>();
  op.activation = layer.activation;
  return dispatch_one(made_like(*layer.node->op, op), layer.inputs);
}

}  // namespace

std::optional<Dequantized> dequantized(Graph& graph, Value* value) {
  if (value != nullptr && value->constant) return describe(*value->constant);
  const Node* node = made_by(value, DequantizeAffine::names);
  return node != nullptr ? describe(*node->op, graph.arrays(node->inputs)) : std::nullopt;
}

std::optional<Dequantized> dequantized_whole(Graph& graph, Value* value) {
  std::optional<Dequantized> result = dequantized(graph, value);
  return result && !result->axis ? result : std::nullopt;
}

bool quantizes_whole(const Node* node) {
  return node != nullptr && node->op->as<QuantizeAffine>() != nullptr &&
         is_byte(node->output()->desc.dtype) && node->inputs[1]->desc.size() == 1;
}

bool dequantizes_whole(const Node* node) {
  return node != nullptr && node->op->as<DequantizeAffine>() != nullptr &&
         is_byte(node->inputs[0]->desc.dtype) && node->inputs[1]->desc.size() == 1;
}

std::optional<int64_t> known_zero_point(const Value* zero_point) {
  if (zero_point == nullptr) return 0;
  if (!zero_point->constant) return std::nullopt;
  return zero_point->constant->evaluate().item<int64_t>();
}

std::optional<int64_t> zero_point_of(const Node& node) { return known_zero_point(node.inputs[2]); }

bool has_few_rows(const Sizes& x) { return sized::product(x) <= 16 * x.back(); }

std::optional<QuantizedLayer> QuantizedLayer::of(Graph& graph, const Node* node) {
  if (node == nullptr) return std::nullopt;
  const Activation* activation = nullptr;
  if (const auto* op = node->op->as<QuantizedConv>()) activation = &op->activation;
  if (const auto* op = node->op->as<QuantizedLinear>()) activation = &op->activation;
  if (const auto* op = node->op->as<QuantizedMatmul>()) activation = &op->activation;
  // The product with a vector has no axis of channels.
  if (activation == nullptr || node->inputs[slot::weight]->desc.rank() < 2) return std::nullopt;
  return QuantizedLayer{node, graph.arrays(node->inputs), *activation};
}

size_t QuantizedLayer::channel_axis() const {
  return node->op->as<QuantizedConv>() != nullptr ? 1 : node->output()->desc.rank() - 1;
}

NDArray QuantizedLayer::make(Graph& graph) const {
  graph.include_name(*node);
  if (node->op->as<QuantizedConv>() != nullptr) return remake<QuantizedConv>(*this);
  return node->op->as<QuantizedLinear>() != nullptr ? remake<QuantizedLinear>(*this)
                                                    : remake<QuantizedMatmul>(*this);
}

}  // namespace tenon
