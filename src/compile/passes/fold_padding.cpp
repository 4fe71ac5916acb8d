#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "ops/conv.hpp"
#include "ops/pad.hpp"

namespace tenon {

NDArray fold_padding(Graph& graph, const Node& node) {
  const auto* conv = node.op->as<Conv>();
  const Node* padding = conv != nullptr ? solely_made_by(node.inputs[0], Pad::names) : nullptr;
  if (padding == nullptr || padding->inputs[0]->desc.size() == 0) return {};
  if (!node.op->open_attributes().empty() || !padding->op->open_attributes().empty()) return {};
  const PadOptions& options = padding->op->as<Pad>()->options;
  if (options.mode != PadMode::constant || options.value != 0) return {};

  // The amounts are fixed, so any sample tells them.
  const Shape& x = padding->inputs[0]->desc.shape;
  const Shape& padded = node.inputs[0]->desc.shape;
  const Window window = ConvGeometry(padded, node.inputs[1]->desc.shape, conv->options).window;
  Conv merged = *conv;
  merged.options.padding = window.padding;
  merged.options.padding_end = window.padding_end;
  const std::vector<PaddedAxis> axes = padding->op->as<Pad>()->axes(x);
  for (size_t axis = 0; axis < x.size(); ++axis) {
    const int64_t before = axes[axis].before;
    const int64_t after = padded[axis] - x[axis] - before;
    if (axes[axis].kept != x[axis]) return {};
    if (before == 0 && after == 0) continue;
    if (axis < 2) return {};
    merged.options.padding[axis - 2] += before;
    merged.options.padding_end[axis - 2] += after;
  }
  Arrays inputs = graph.arrays(node.inputs);
  inputs[0] = graph.array(padding->inputs[0]);
  graph.include_name(*padding);
  return apply(merged, inputs);
}

}  // namespace tenon
