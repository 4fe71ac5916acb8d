#include <algorithm>
#include <unordered_set>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "ops/fused_elementwise.hpp"

namespace tenon {
namespace {

/// A call that is put off until a later one keeps its operands in memory that long. A sum of the
/// gradients of many layers or time steps would otherwise hold several of them.
constexpr size_t longest_delay = 64;

/// Calls of one shape, last first. Only the others read the result of any but the last.
using Cluster = std::vector<const Node*>;

bool can_be_a_term(const Node& node) {
  const auto* elementwise = Elementwise::from(*node.op);
  if (elementwise != nullptr ? elementwise->formula().real == nullptr
                             : !node.op->is(AddN::names) || node.inputs.size() < 2) {
    return false;
  }
  // It runs on native kernels, so it must not take work from a backend that was asked for.
  const Backend backend = node.settings.backend;
  if (backend != Backend::automatic && backend != Backend::native) return false;
  return std::ranges::all_of(node.inputs, [](const Value* input) {
    return input->desc.dtype == DType::f32 || input->desc.dtype == DType::boolean;
  });
}

/// First operands come first, since a result lies like the first input of its shape.
void list_inputs(const Cluster& cluster, const Node& node, std::vector<Value*>& inputs,
                 Cluster& visited) {
  visited.push_back(&node);
  for (Value* input : node.inputs) {
    if (std::ranges::count(cluster, input->producer) == 0) {
      if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
    } else if (std::ranges::count(visited, input->producer) == 0) {
      list_inputs(cluster, *input->producer, inputs, visited);
    }
  }
}

std::vector<Value*> inputs_of(const Cluster& cluster) {
  std::vector<Value*> inputs;
  Cluster visited;
  list_inputs(cluster, *cluster[0], inputs, visited);
  return inputs;
}

bool fits_one_kernel(const Cluster& cluster) {
  size_t terms = 0;
  for (const Node* node : cluster) terms += node->op->is(AddN::names) ? node->inputs.size() - 1 : 1;
  const std::vector<Value*> inputs = inputs_of(cluster);
  size_t arrays = 0;
  std::vector<const Value*> shapes = {cluster[0]->output()};
  for (const Value* input : inputs) {
    if (input->desc.size() == 1) continue;
    ++arrays;
    if (std::ranges::none_of(shapes, [&](const Value* known) { return same_shape(known, input); }))
      shapes.push_back(input);
  }
  return terms <= FusedElementwise::most_terms && inputs.size() <= FusedElementwise::most_inputs &&
         arrays <= FusedElementwise::most_arrays &&
         shapes.size() <= 1 + FusedElementwise::most_broadcast_shapes;
}

/// The last of `nodes`, with the earlier ones that serve it alone. One with a smaller result stays
/// out, or it would be computed again for each element to which it is broadcast.
Cluster cluster_ending(std::span<Node* const> nodes) {
  Cluster cluster = {nodes.back()};
  for (size_t delay = 1; delay < nodes.size() && delay <= longest_delay; ++delay) {
    const Node* node = nodes[nodes.size() - 1 - delay];
    ptrdiff_t reads = 0;
    for (const Node* member : cluster) reads += std::ranges::count(member->inputs, node->output());
    if (reads == 0 || reads != node->output()->uses || !can_be_a_term(*node) ||
        node->is_backward != nodes.back()->is_backward ||
        !same_shape(node->output(), nodes.back()->output())) {
      continue;
    }
    cluster.push_back(node);
    if (!fits_one_kernel(cluster)) cluster.pop_back();
  }
  return cluster;
}

NDArray call_fused(Graph& graph, const Cluster& cluster) {
  const std::vector<Value*> inputs = inputs_of(cluster);
  std::vector<Value*> values = inputs;
  std::vector<FusedElementwise::Term> terms;
  for (size_t i = cluster.size(); i-- > 0;) {
    const Node& node = *cluster[i];
    std::vector<size_t> operands;
    for (const Value* input : node.inputs)
      operands.push_back(std::ranges::find(values, input) - values.begin());
    if (const auto* elementwise = Elementwise::from(*node.op)) {
      terms.push_back({*elementwise, operands});
    } else {
      for (size_t next = 1; next < operands.size(); ++next) {
        const size_t so_far = next == 1 ? operands[0] : inputs.size() + terms.size() - 1;
        terms.push_back({Elementwise(find_formula("add")), {so_far, operands[next]}});
      }
    }
    values.resize(inputs.size() + terms.size());
    values.back() = node.output();
  }
  for (const Node* absorbed : std::span(cluster).subspan(1)) graph.include_name(*absorbed);
  return graph.call_instead(FusedElementwise(std::move(terms)), graph.arrays(inputs));
}

}  // namespace

void fuse_elementwise(Graph& graph) {
  // From the end, so that a result with several readers joins them once all are known.
  const std::span<Node* const> nodes = graph.nodes();
  std::unordered_set<const Node*> taken;
  std::vector<Cluster> clusters;
  for (size_t count = nodes.size(); count > 0; --count) {
    if (taken.contains(nodes[count - 1]) || !can_be_a_term(*nodes[count - 1])) continue;
    Cluster cluster = cluster_ending(nodes.first(count));
    taken.insert(cluster.begin(), cluster.end());
    if (cluster.size() > 1) clusters.push_back(std::move(cluster));
  }
  if (clusters.empty()) return;
  graph.rewrite([&](Graph& same, const Node& node) -> NDArray {
    if (clusters.empty() || clusters.back()[0] != &node) return {};
    const NDArray result = call_fused(same, clusters.back());
    clusters.pop_back();
    return result;
  });
}

}  // namespace tenon
