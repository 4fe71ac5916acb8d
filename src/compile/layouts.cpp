#include "compile/layouts.hpp"

#include <algorithm>

namespace tenon {
namespace {

bool is_convolution(const Op& op) { return op.name().ends_with("conv") || op.name() == "chain"; }

/// These give the axes new meanings, or work along the last one.
bool stops_layouts(const Op& op) {
  constexpr std::string_view names[] = {"reshape",  "transpose",        "linear",
                                        "matmul",   "attention",        "layer_norm",
                                        "rms_norm", "quantized_linear", "quantized_matmul"};
  return std::ranges::find(names, op.name()) != std::end(names);
}

}  // namespace

LayoutChoice::LayoutChoice(const Graph& graph) {
  for (const Node* node : graph.nodes()) spread(*node);
  for (size_t i = graph.nodes().size(); i-- > 0;) spread(*graph.nodes()[i]);
}

void LayoutChoice::spread(const Node& node) {
  if (is_convolution(*node.op)) {
    images_.insert({node.inputs[0], node.output()});
    return;
  }
  if (stops_layouts(*node.op)) return;
  std::vector<const Value*> linked = {node.output()};
  for (const Value* input : node.inputs) {
    if (input != nullptr && !input->constant && input->desc.rank() == node.output()->desc.rank()) {
      linked.push_back(input);
    }
  }
  if (std::ranges::any_of(linked, [&](const Value* value) { return images_.contains(value); })) {
    images_.insert(linked.begin(), linked.end());
  }
}

Desc LayoutChoice::of(const Value* value) const {
  const Desc plain(value->shape(), value->desc.dtype);
  return images_.contains(value) ? plain.with(Layout::channels_last(plain.shape)) : plain;
}

}  // namespace tenon
