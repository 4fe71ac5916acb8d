#include "onnx/local_functions.hpp"

#include <algorithm>

#include "onnx/limits.hpp"

namespace tenon::onnx {

LocalFunctions::LocalFunctions(const std::vector<Function>& functions) {
  for (const Function& function : functions) {
    functions_[{function.domain, function.name, function.overload}] = &function;
  }
}

const Function* LocalFunctions::find(const Node& node) const {
  const auto found = functions_.find({node.domain, node.type, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

size_t LocalFunctions::inlined_nodes(const Function& function, int depth) {
  // What is recursive or too deep counts as nothing here, and is refused for its depth later.
  if (depth < max_nesting && sizes_.emplace(&function, 0).second) {
    const size_t count = nodes_in(function.body, depth + 1);
    sizes_[&function] = count;
  }
  return depth < max_nesting ? sizes_[&function] : 0;
}

size_t LocalFunctions::nodes_in(const Graph& graph, int depth) {
  size_t count = graph.nodes.size();
  for (const Node& node : graph.nodes) {
    if (const Function* const callee = find(node)) count += inlined_nodes(*callee, depth);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) count += nodes_in(*attribute.graph, depth + 1);
    }
  }
  return std::min(count, max_nodes + 1);
}

}  // namespace tenon::onnx
