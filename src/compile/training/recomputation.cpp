#include "compile/training/recomputation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compile/training/marks.hpp"

namespace tenon {
namespace {

double bytes_of(const Value& value) { return 1.0 * value.desc.size() * size_of(value.desc.dtype); }

/// The position after each stretch but the last. Each has about its share of `made`, the bytes that
/// the nodes make, and ends where few bytes are `alive`.
std::vector<size_t> ends_of_stretches(const std::vector<double>& made,
                                      const std::vector<double>& alive) {
  const auto count =
      static_cast<double>(std::ranges::count_if(made, [](double x) { return x > 0; }));
  const double share = std::reduce(made.begin(), made.end()) / std::sqrt(std::max(count, 1.0));
  std::vector<size_t> ends;
  for (size_t begin = 0; share > 0;) {
    size_t best = SIZE_MAX;
    size_t next = begin;
    for (double bytes = 0; next < made.size() && bytes < 1.5 * share; ++next) {
      bytes += made[next];
      if (bytes >= share / 2 && (best == SIZE_MAX || alive[next] <= alive[best])) best = next;
    }
    if (next == made.size()) break;
    ends.push_back(begin = best + 1);
  }
  return ends;
}

}  // namespace

Recomputation::Recomputation(Graph& graph, const std::vector<Node*>& forward) : graph_(graph) {
  if (std::ranges::none_of(forward, &Node::is_recomputed)) return;
  std::unordered_map<const Value*, size_t> last_use;
  for (size_t at = 0; at < forward.size(); ++at) {
    for (const Value* input : forward[at]->inputs) last_use[input] = at;
  }
  std::vector<double> made(forward.size());
  std::vector<double> alive(forward.size());
  for (size_t at = 0; at < forward.size(); ++at) {
    const Node& node = *forward[at];
    for (const Value* output : node.outputs) {
      if (node.is_recomputed && !node.op->is_view()) made[at] += bytes_of(*output);
      alive[at] += bytes_of(*output);
      alive[std::max(last_use[output], at)] -= bytes_of(*output);
    }
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());

  size_t at = 0;
  for (const size_t end : ends_of_stretches(made, alive)) {
    for (; at < end; ++at) {
      const Node& node = *forward[at];
      if (!node.is_recomputed || node.op->is(Gradients::names)) continue;
      for (const Value* output : node.outputs) {
        if (last_use[output] < end) dropped_.insert(output);
      }
    }
  }
}

NDArray Recomputation::for_gradient(Value* value) {
  return dropped_.contains(value) ? again(value) : graph_.array(value);
}

NDArray Recomputation::again(Value* value) {
  if (value == nullptr || value->constant) return graph_.array(value);
  if (copies_.contains(value)) return copies_[value];
  // Without the alias, passes would find the two calls to be one.
  if (!dropped_.contains(value)) return copies_[value] = graph_.array(graph_.distinct(value));
  const Node& node = *value->producer;
  Arrays inputs;
  for (Value* input : node.inputs) inputs.push_back(again(input));
  graph_.act_as(node);
  const Arrays results = node.op->is(Alias::names) ? inputs : dispatch(*node.op, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (dropped_.contains(node.outputs[i])) copies_[node.outputs[i]] = results[i];
  }
  return copies_[value];
}

}  // namespace tenon
