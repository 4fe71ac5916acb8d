#include <algorithm>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/passes/ranges.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"
#include "ops/batch_norm.hpp"
#include "ops/blocks.hpp"
#include "ops/deconv.hpp"
#include "ops/kinds.hpp"
#include "ops/linear.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// A node whose inputs 1 and 2 multiply and shift each channel of its result.
struct Layer {
  const Node* node = nullptr;
  size_t channel_axis = 1;
  size_t weight_axis = 0;
};

/// y * scale + shift, with one constant per channel; either may be undefined.
struct Affine {
  NDArray scale;
  NDArray shift;
};

bool is_constant_or_absent(const Value* value) { return value == nullptr || value->constant; }

Layer layer_behind(const Value* value) {
  const Node* node = value->uses == 1 ? value->producer : nullptr;
  if (node == nullptr) return {};
  const size_t rank = value->desc.rank();
  if (is_bare_layer(node)) return {node, node->op->is(Linear::names) ? rank - 1 : 1};
  if (node->op->is(BlockLinear::names) && node->inputs[BlockLinear::residual] == nullptr)
    return {node, rank - 1};
  if (const auto* deconv = node->op->as<Deconv>()) {
    const bool is_bare = !deconv->activation && node->inputs[3] == nullptr;
    return is_bare && deconv->options.groups == 1 ? Layer{node, 1, 1} : Layer{};
  }
  const auto* norm = node->op->as<BatchNorm>();
  if (norm == nullptr || norm->activation || node->inputs[1] == nullptr) return {};
  return {node, normalize_axis(norm->axis, rank)};
}

/// Half-precision weights are folded in f32 and rounded once.
NDArray precise(Graph& graph, Value* value) {
  if (value == nullptr) return {};
  return graph.array(value).astype(is_half(value->desc.dtype) ? DType::f32 : value->desc.dtype);
}

/// The constant as a vector over the channels of `y`, if it varies along no other axis.
NDArray per_channel(Graph& graph, Value* constant, const Sizes& y, size_t axis) {
  if (!constant->constant || y[axis].is_open() || !spreads_to(constant->sizes, y)) return {};
  const int64_t channels = aligned(constant->sizes, y.size())[axis].value();
  if (constant->desc.size() != channels) return {};
  return broadcast_to(reshape(precise(graph, constant), {channels}), {y[axis].value()});
}

std::optional<Affine> affine_of(Graph& graph, const Node& node, size_t side, size_t axis) {
  if (const auto* norm = node.op->as<BatchNorm>()) {
    const bool fits =
        !norm->activation && normalize_axis(norm->axis, node.output()->desc.rank()) == axis;
    if (!fits || !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant_or_absent)) {
      return std::nullopt;
    }
    const NDArray deviation = sqrt(precise(graph, node.inputs[4]) + norm->epsilon);
    const NDArray scale =
        node.inputs[1] ? precise(graph, node.inputs[1]) / deviation : 1 / deviation;
    const NDArray shift = -(precise(graph, node.inputs[3]) * scale);
    return Affine{scale, node.inputs[2] ? shift + precise(graph, node.inputs[2]) : shift};
  }
  const NDArray operand = per_channel(graph, node.inputs[1 - side], node.inputs[side]->sizes, axis);
  if (!operand.defined()) return std::nullopt;
  if (node.op->is(kind::add)) return Affine{{}, operand};
  if (node.op->is(kind::subtract)) return Affine{{}, -operand};
  return Affine{node.op->is(kind::multiply) ? operand : 1 / operand, {}};
}

NDArray fold_into(Graph& graph, const Layer& layer, const Affine& affine) {
  Value* const weight = layer.node->inputs[1];
  Arrays inputs = graph.arrays(layer.node->inputs);
  NDArray bias = precise(graph, layer.node->inputs[2]);
  if (affine.scale.defined()) {
    if (!weight->constant || layer.node->op->is(BlockLinear::names)) return {};
    Shape shape = Shape::filled(weight->desc.rank(), 1);
    shape[layer.weight_axis] = affine.scale.size();
    inputs[1] = (precise(graph, weight) * reshape(affine.scale, shape)).astype(weight->desc.dtype);
    if (!keeps_range(inputs[1], graph.array(weight), affine.scale, layer.weight_axis)) return {};
    if (bias.defined()) bias = bias * affine.scale;
  }
  if (affine.shift.defined()) bias = bias.defined() ? bias + affine.shift : affine.shift;
  if (bias.defined())
    inputs[2] = bias.astype(layer.node->op->is(BlockLinear::names) ? inputs[0].dtype()
                                                                   : weight->desc.dtype);
  // The layer's sums may cancel a bias that is out of range by itself.
  if (bias.defined() && !is_finite(inputs[2])) return {};
  graph.include_name(*layer.node);
  return dispatch_one(*layer.node->op, inputs);
}

}  // namespace

NDArray fold_scale_and_shift(Graph& graph, const Node& node) {
  const bool commutes = node.op->is(kind::add) || node.op->is(kind::multiply);
  if (!commutes && !node.op->is(kind::subtract) && !node.op->is(kind::divide) &&
      !node.op->is(BatchNorm::names))
    return {};
  for (size_t side = 0; side < (commutes ? 2 : 1); ++side) {
    const Layer layer = layer_behind(node.inputs[side]);
    if (layer.node == nullptr || !is_constant_or_absent(layer.node->inputs[2])) continue;
    if (const std::optional<Affine> affine = affine_of(graph, node, side, layer.channel_axis)) {
      return fold_into(graph, layer, *affine);
    }
  }
  return {};
}

}  // namespace tenon
