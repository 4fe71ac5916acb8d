#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/passes/ranges.hpp"
#include "compile/quantized.hpp"
#include "ops/elementwise.hpp"
#include "ops/kinds.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/ops/binary.hpp"

namespace tenon {
namespace {

/// The layer that makes `value` in this dtype and for no other use.
std::optional<QuantizedLayer> layer_behind(Graph& graph, const Value* value, DType dtype) {
  if (value->uses != 1 || value->desc.dtype != dtype) return std::nullopt;
  return QuantizedLayer::of(graph, value->producer);
}

/// The operand as a vector, if it has one value or one per channel of the layer's result.
NDArray per_channel(Graph& graph, Value* operand, const QuantizedLayer& layer) {
  const Sizes& y = layer.node->output()->sizes;
  Sizes channels(y.size(), 1);
  channels[layer.channel_axis()] = y[layer.channel_axis()];
  if (!spreads_to(operand->sizes, channels)) return {};
  return sized::reshape(graph.array(operand), {sized::product(operand->sizes)});
}

/// i32 sums, cast and multiplied.
NDArray fuse_scale(Graph& graph, const Value* sums, Value* factor) {
  const Node* cast = sums->desc.dtype == DType::f32 ? solely_made_by(sums, Copy::names) : nullptr;
  auto layer = cast != nullptr ? layer_behind(graph, cast->inputs[0], DType::i32) : std::nullopt;
  if (!layer) return {};
  const Size terms = layer->node->op->as<QuantizedConv>() != nullptr
                         ? sized::product(part_of(layer->node->inputs[slot::weight]->sizes, 1))
                         : layer->node->inputs[slot::x]->sizes.back();
  if (terms > most_quantized_terms || !spreads_to(factor->sizes, layer->node->output()->sizes))
    return {};

  // The product of both scales is left to the kernel, so that the weight's stays a constant.
  const Node* product = made_by(factor, kind::multiply);
  for (size_t side = 0; product != nullptr && side < 2; ++side) {
    Value* const scalar = product->inputs[side];
    if (scalar->desc.size() != 1 || scalar->constant) continue;
    layer->inputs[slot::x_scale] = graph.array(scalar);
    factor = product->inputs[1 - side];
    break;
  }
  layer->inputs[slot::weight_scale] = per_channel(graph, factor, *layer);
  return layer->has(slot::weight_scale) ? layer->make(graph) : NDArray();
}

NDArray fuse_addend(Graph& graph, const Value* result, Value* addend) {
  std::optional<QuantizedLayer> layer = layer_behind(graph, result, DType::f32);
  if (!layer || layer->activation) return {};
  Arrays& inputs = layer->inputs;
  const NDArray shift = addend->constant ? per_channel(graph, addend, *layer) : NDArray();
  if (shift.defined()) {
    const NDArray bias = sized::broadcast_to(shift, {result->sizes[layer->channel_axis()]});
    inputs[slot::bias] = layer->has(slot::bias) ? inputs[slot::bias] + bias : bias;
    const bool overflows = constant_behind(inputs[slot::bias]) && !is_finite(inputs[slot::bias]);
    return overflows ? NDArray() : layer->make(graph);
  }
  if (layer->has(slot::residual) || !same_shape(addend, result)) return {};
  const Dequantized residual =
      dequantized_whole(graph, addend).value_or(Dequantized{graph.array(addend)});
  inputs[slot::residual] = residual.values;
  inputs[slot::residual_scale] = residual.scale;
  inputs[slot::residual_zero_point] = residual.zero_point;
  return layer->make(graph);
}

/// Whether two scales, and the zero point after each, are known to be equal.
bool same_grid(Value* const* a, Value* const* b) {
  const std::optional<double> scale = scalar_of(a[0]);
  const std::optional<int64_t> zero_point = known_zero_point(a[1]);
  return scale && scale == scalar_of(b[0]) && zero_point && zero_point == known_zero_point(b[1]);
}

/// A quantized_add whose input `own` comes from a layer. That layer's rounding is kept.
NDArray fuse_rounded_sum(Graph& graph, const Node& sum, size_t own, size_t other) {
  constexpr size_t result_scale = 6;
  const std::vector<Value*>& in = sum.inputs;
  if (in[own] == nullptr || in[other] == nullptr) return {};
  if (in[other + 1] == nullptr || in[result_scale] == nullptr) return {};
  std::optional<QuantizedLayer> layer = layer_behind(graph, in[own], in[own]->desc.dtype);
  if (!layer || layer->activation || layer->has(slot::residual)) return {};
  Arrays& inputs = layer->inputs;
  if (!is_byte(inputs[slot::x].dtype())) return {};
  if (!same_grid(&layer->node->inputs[slot::y_scale], &in[own + 1])) return {};
  for (size_t i = 0; i < 3; ++i) inputs[slot::residual + i] = graph.array(in[other + i]);
  for (size_t i = 0; i < 2; ++i) {
    inputs[slot::inner_scale + i] = inputs[slot::y_scale + i];
    inputs[slot::y_scale + i] = graph.array(in[result_scale + i]);
  }
  layer->activation = sum.op->as<QuantizedAdd>()->activation;
  return layer->make(graph);
}

}  // namespace

NDArray fuse_quantized(Graph& graph, const Node& node) {
  if (node.op->as<QuantizedAdd>() != nullptr) {
    const NDArray result = fuse_rounded_sum(graph, node, 0, 3);
    return result.defined() ? result : fuse_rounded_sum(graph, node, 3, 0);
  }
  if (node.op->is(kind::multiply) || node.op->is(kind::add)) {
    const auto fuse = node.op->is(kind::add) ? fuse_addend : fuse_scale;
    const NDArray result = fuse(graph, node.inputs[0], node.inputs[1]);
    return result.defined() ? result : fuse(graph, node.inputs[1], node.inputs[0]);
  }

  const std::optional<Activation> activation = activation_of(*node.op);
  if (!activation && !quantizes_whole(&node)) return {};
  std::optional<QuantizedLayer> layer = layer_behind(graph, node.inputs[0], DType::f32);
  if (!layer || (activation && layer->activation)) return {};
  if (activation) {
    layer->activation = *activation;
  } else {
    layer->inputs[slot::y_scale] = graph.array(node.inputs[1]);
    layer->inputs[slot::y_zero_point] = graph.array(node.inputs[2]);
  }
  return layer->make(graph);
}

}  // namespace tenon
