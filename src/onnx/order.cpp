#include "onnx/order.hpp"

#include <unordered_map>

#include "onnx/messages.hpp"

namespace tenon::onnx {
namespace {

constexpr size_t no_node = SIZE_MAX;
using Producers = std::unordered_map<std::string_view, size_t>;

Producers producers_of(const Graph& graph) {
  Producers producers;
  const auto define = [&](std::string_view name, size_t node) {
    if (name.empty() || producers.emplace(name, node).second) return;
    fail<FileError>({"the value ", quote(name), " is defined twice"});
  };
  for (const Declaration& input : graph.inputs) {
    if (input.name.empty()) fail<FileError>({"an input of a graph has no name"});
    define(input.name, no_node);
  }
  for (const Tensor& tensor : graph.initializers) define(tensor.name, no_node);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string_view name : graph.nodes[index].outputs) define(name, index);
  }
  return producers;
}

Names names_used_by(const Node& node) {
  Names names = node.inputs;
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const Names& outer = attribute.graph->outer_names;
    names.insert(names.end(), outer.begin(), outer.end());
  }
  return names;
}

}  // namespace

void order_nodes(Graph& graph) {
  Producers producers = producers_of(graph);
  const auto producer = [&](std::string_view name) {
    if (name.empty()) return no_node;
    const auto [entry, is_new] = producers.try_emplace(name, no_node);
    if (is_new) graph.outer_names.push_back(name);
    return entry->second;
  };
  for (const Declaration& output : graph.outputs) producer(output.name);

  // Depth first, on a stack of its own, because a chain may be as long as the graph.
  enum class Mark : uint8_t { unseen, open, placed };
  struct Visit {
    size_t node;
    Names pending;
  };
  std::vector<Mark> marks(graph.nodes.size(), Mark::unseen);
  std::vector<Visit> stack;
  const auto open = [&](size_t node) {
    if (marks[node] != Mark::unseen) return;
    marks[node] = Mark::open;
    stack.push_back({node, names_used_by(graph.nodes[node])});
  };
  std::vector<Node> ordered;
  ordered.reserve(graph.nodes.size());
  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    for (open(root); !stack.empty();) {
      Visit& visit = stack.back();
      if (visit.pending.empty()) {
        marks[visit.node] = Mark::placed;
        ordered.push_back(std::move(graph.nodes[visit.node]));
        stack.pop_back();
        continue;
      }
      const std::string_view name = visit.pending.back();
      visit.pending.pop_back();
      const size_t node = producer(name);
      if (node == no_node) continue;
      if (marks[node] == Mark::open) {
        fail<FileError>({"its graph has a cycle: the value ", quote(name), " depends on itself"});
      }
      open(node);
    }
  }
  graph.nodes = std::move(ordered);
}

}  // namespace tenon::onnx
