#include "compile/entrances.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/concat.hpp"

namespace tenon {
namespace {

bool is_layer(const Node& node) {
  const auto descs_of = [](const std::vector<Value*>& values) {
    Descs descs;
    for (const Value* value : values) descs.push_back(value != nullptr ? value->desc : Desc());
    return descs;
  };
  return node.op->flops(descs_of(node.inputs), descs_of(node.outputs)) > 0;
}

}  // namespace

Entrances find_entrances(const Graph& graph) {
  std::unordered_set<const Value*> raw(graph.inputs().begin(), graph.inputs().end());
  std::unordered_set<const Value*> listed;
  const auto is_raw = [&](const Value* value) {
    return value != nullptr && (value->exposed.defined() || raw.contains(value));
  };
  const auto is_from_layer = [&](const Value* value) {
    return value != nullptr && !value->constant && !is_raw(value);
  };
  Entrances entrances;
  for (const Node* node : graph.nodes()) {
    if (std::ranges::none_of(node->inputs, is_raw)) continue;
    // A concatenation may take no step in which to look, so its reader does.
    const bool mixes = std::ranges::any_of(node->inputs, is_from_layer) && !node->op->as<Concat>();
    const bool has_weights = is_layer(*node);
    if (!mixes && !has_weights) {
      raw.insert(node->outputs.begin(), node->outputs.end());
      continue;
    }
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Value* input = node->inputs[i];
      const bool is_weight = has_weights && node->op->names().inputs[i] == "weight";
      if (is_raw(input) && !is_weight && listed.insert(input).second) entrances[node].push_back(i);
    }
  }
  return entrances;
}

}  // namespace tenon
