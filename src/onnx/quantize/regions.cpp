#include "onnx/quantize/regions.hpp"

#include <algorithm>
#include <array>

namespace tenon::onnx {
namespace {

bool can_join(const DraftNode& node) {
  const auto is_it = [&](const char* type) { return node.is(type); };
  return node.outputs.size() == 1 &&
         std::ranges::any_of(
             std::array{"Add", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool"}, is_it);
}

/// The node's output, or that of the ReLU or clip which alone reads it and which it can absorb.
std::string result_of(const Draft& draft, const DraftNode& node,
                      const std::set<std::string>& kept) {
  const DraftNode* const next = draft.sole_reader(node.outputs[0]);
  const bool computes = node.is("Conv") || node.is("Gemm") || node.is("MatMul") || node.is("Add");
  const bool absorbs = computes && next != nullptr && (next->is("Relu") || next->is("Clip")) &&
                       next->inputs[0] == node.outputs[0] && !kept.contains(next->name);
  return absorbs ? next->outputs[0] : node.outputs[0];
}

}  // namespace

Regions::Regions(const Draft& draft, const std::vector<Layer>& layers,
                 const std::set<std::string>& kept) {
  const DraftNodes& all = draft.nodes();
  std::set<size_t> calibrated;
  std::set<std::string> available;
  for (const Layer& layer : layers) {
    if (layer.scheme != Layer::Scheme::calibrated) continue;
    calibrated.insert(layer.node);
    values.insert(layer.input);
    available.insert(layer.input);
  }

  // Forwards: the nodes all of whose inputs can be had in 8 bits.
  std::vector<size_t> candidates;
  const auto is_available = [&](const std::string& value) { return available.contains(value); };
  for (size_t index = 0; index < all.size(); ++index) {
    const DraftNode& node = all[index];
    const bool joins = can_join(node) && !kept.contains(node.name) &&
                       std::ranges::all_of(node.inputs, is_available);
    if (!joins && !calibrated.contains(index)) continue;
    candidates.push_back(index);
    available.insert(result_of(draft, node, kept));
  }

  // Backwards: those of them whose result is wanted in 8 bits. Rounding any other would only cost
  // accuracy, but ONNX Runtime has no int8 convolution with an f32 result.
  for (size_t position = candidates.size(); position-- > 0;) {
    const size_t index = candidates[position];
    const DraftNode& node = all[index];
    const std::string result = result_of(draft, node, kept);
    const bool is_rounded =
        values.contains(result) || (node.is("Conv") && !draft.readers(result).empty());
    if (is_rounded) {
      values.insert(result);
      results.insert(result);
    }
    if (is_rounded || calibrated.contains(index)) nodes.insert(index);
    if (!is_rounded || calibrated.contains(index)) continue;

    values.insert(node.inputs.begin(), node.inputs.end());
    if (node.is("MaxPool")) shares_with[result] = node.inputs[0];
    for (const std::string& part : node.inputs) {
      if (node.is("Concat") && draft.sole_reader(part) != nullptr) shares_with[part] = result;
    }
  }
}

std::string Regions::scale_owner(std::string value) const {
  // The walk may go forwards to a concatenation or back from a pooling. It has no cycle, since the
  // two have different readers and a pooling's own link replaces that of a concatenation.
  while (shares_with.contains(value)) value = shares_with.at(value);
  return value;
}

}  // namespace tenon::onnx
