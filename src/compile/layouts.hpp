#pragma once

#include <unordered_set>

#include "compile/graph.hpp"

namespace tenon {

/// The layout for each value that the compiler, not a kernel, gets to lay out: channels-last for
/// all that comes from or leads to a convolution, so that no reorder stands between two of them.
class LayoutChoice {
 public:
  explicit LayoutChoice(const Graph& graph);

  bool is_image(const Value* value) const { return images_.contains(value); }

 private:
  void spread(const Node& node);

  std::unordered_set<const Value*> images_;
};

}  // namespace tenon
