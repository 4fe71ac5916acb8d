#include "compile/layouts.hpp"

#include <algorithm>

namespace tenon {

LayoutChoice::LayoutChoice(const Graph& graph) {
  for (const Node* node : graph.nodes()) spread(*node);
  for (size_t i = graph.nodes().size(); i-- > 0;) spread(*graph.nodes()[i]);
}

void LayoutChoice::spread(const Node& node) {
  const OpTraits::Layouts role = node.op->traits().layouts;
  if (role == OpTraits::Layouts::image) {
    images_.insert({node.inputs[0], node.output()});
    return;
  }
  if (role == OpTraits::Layouts::its_own) return;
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

}  // namespace tenon
