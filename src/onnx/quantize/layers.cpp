#include "onnx/quantize/layers.hpp"

#include <algorithm>

#include "tenon/ops/binary.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

/// The value as an f32 weight of one element per output channel, or undefined.
NDArray per_channel(Draft& draft, const std::string& value, const Layer& layer) {
  const NDArray array = draft.constant(value);
  const int64_t channels = layer.weight.size(layer.weight_axis);
  const bool fits =
      array.defined() && array.dtype() == DType::f32 && array.shape() == Shape{channels};
  return fits ? array : NDArray();
}

std::optional<Layer> layer_at(Draft& draft, size_t index) {
  const DraftNode& node = draft.nodes()[index];
  const bool is_conv = node.is("Conv");
  const bool is_gemm = node.is("Gemm") && node.number("alpha", 1) == 1 &&
                       node.number("beta", 1) == 1 && node.number("transA", 0) == 0;
  if (!is_conv && !is_gemm && !node.is("MatMul")) return {};
  const NDArray weight = draft.constant(node.input(1));
  if (!weight.defined() || weight.dtype() != DType::f32 || weight.size() == 0) return {};
  if (is_conv ? weight.rank() < 3 : weight.rank() != 2) return {};

  const bool has_channels_first = is_conv || node.number("transB", 0) != 0;
  Layer layer{index, node.inputs[0], weight, has_channels_first ? 0 : 1, is_conv ? 1 : -1};
  if (!node.input(2).empty()) {
    layer.bias = per_channel(draft, node.input(2), layer);
    if (!layer.bias.defined()) return {};
  }
  const DraftNode* const next = draft.sole_reader(node.outputs[0]);
  if (node.is("MatMul") && next != nullptr && next->is("Add")) {
    layer.bias = per_channel(draft, next->input(next->input(0) == node.outputs[0] ? 1 : 0), layer);
    if (layer.bias.defined()) layer.bias_adder = next;
  }
  return layer;
}

}  // namespace

NDArray along_channels(const NDArray& values, const Layer& layer) {
  Shape shape = Shape::filled(layer.weight.rank(), 1);
  shape[layer.weight_axis] = values.size();
  return reshape(values, shape);
}

std::vector<Layer> find_layers(Draft& draft) {
  std::vector<Layer> layers;
  for (size_t index = 0; index < draft.nodes().size(); ++index) {
    if (std::optional<Layer> layer = layer_at(draft, index)) layers.push_back(std::move(*layer));
  }
  return layers;
}

bool has_attention(const Draft& draft) {
  std::set<std::string> weights;
  for (const DraftNode& node : draft.nodes()) {
    const bool takes_weights = std::ranges::any_of(
        node.inputs, [&](const std::string& input) { return weights.contains(input); });
    if (node.is("Attention") || (node.is("MatMul") && takes_weights)) return true;
    const bool passes_on = node.is("Where") || node.is("Cast") || node.is("Dropout");
    if (node.is("Softmax") || (takes_weights && passes_on)) weights.insert(node.outputs[0]);
  }
  return false;
}

void fold_batch_norms(Draft& draft, const std::set<std::string>& kept) {
  DraftNodes nodes = draft.nodes();
  for (const Layer& layer : find_layers(draft)) {
    DraftNode& node = nodes[layer.node];
    const DraftNode* const norm = draft.sole_reader(node.outputs[0]);
    if (norm == nullptr || node.is("MatMul") || !norm->is("BatchNormalization") ||
        norm->outputs.size() != 1 || norm->number("training_mode", 0) != 0 ||
        kept.contains(node.name) || kept.contains(norm->name)) {
      continue;
    }
    Arrays given;
    for (size_t i = 1; i < 5; ++i) given.push_back(per_channel(draft, norm->input(i), layer));
    if (!std::ranges::all_of(given, &NDArray::defined)) continue;

    const NDArray factor = given[0] / sqrt(given[3] + norm->number("epsilon", 1e-5));
    const NDArray centred = layer.bias.defined() ? given[2] - layer.bias : given[2];
    node.inputs = {layer.input,
                   draft.add_constant(node.inputs[1] + "_folded",
                                      layer.weight * along_channels(factor, layer)),
                   draft.add_constant(norm->inputs[2] + "_folded", given[1] - centred * factor)};
    node.name += "+" + norm->name;
    node.outputs = norm->outputs;
    nodes[norm - draft.nodes().data()].outputs.clear();
  }
  draft.set_nodes(std::move(nodes));
}

}  // namespace tenon::onnx
