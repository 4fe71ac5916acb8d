#pragma once

#include "properties/dice.hpp"

namespace tenon::testing {

/// Layers, norms, views and joins, with values used any number of times.
class RandomGraph {
 public:
  /// Computes a value from `x` and from any earlier ones.
  using Node = std::function<NDArray(const NDArray& x, const Arrays& values)>;

  /// Draws nodes that suit these inputs.
  RandomGraph(Dice& dice, Arrays values);

  /// The inputs, and then what each node gives.
  Arrays values(Arrays inputs) const;
  /// Those of the values that are the graph's results.
  Arrays results(const Arrays& values) const;

 private:
  std::vector<std::pair<size_t, Node>> nodes_;
  std::vector<size_t> results_;
};

/// Small in size and in magnitude.
bool is_modest(const NDArray& y);

}  // namespace tenon::testing
