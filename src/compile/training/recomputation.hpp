#pragma once

#include <unordered_set>

#include "compile/graph.hpp"

namespace tenon {

/// Gives a walk backwards the values of the forward pass.
///
/// The nodes that may be computed again are cut into stretches, about as many as each has nodes.
/// Only what passes from one stretch to another is kept, and all of the last.
class Recomputation {
 public:
  Recomputation(Graph& graph, const std::vector<Node*>& forward);

  /// The value itself, or a second one that is computed now, at the end of the graph.
  NDArray for_gradient(Value* value);

 private:
  NDArray again(Value* value);

  Graph& graph_;
  std::unordered_set<const Value*> dropped_;
  std::unordered_map<const Value*, NDArray> copies_;
};

}  // namespace tenon
