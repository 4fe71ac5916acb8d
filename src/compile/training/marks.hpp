#pragma once

#include "runtime/operator/op.hpp"

// Nodes that say something to the compiler. None is left in an optimised graph.

namespace tenon {

/// Its input as another value, through which no gradient flows and no pass looks. Those with
/// different numbers are never merged.
struct Alias {
  static constexpr OpNames names{"alias", "x", "y", "number"};
  int64_t number = 0;

  Descs infer(DescSpan in) const { return {Desc(in[0].shape, in[0].dtype)}; }
  void reference(Inputs /*in*/, Outputs /*out*/) const {}
};

/// Stands for a walk backwards. It takes some roots, the gradient that arrives at each, and then
/// the targets, and gives a gradient for each target.
struct Gradients {
  static constexpr OpNames names{"grad", "x...", "gradient...", "roots"};
  int64_t roots = 1;

  Descs infer(DescSpan in) const {
    Descs gradients;
    for (const Desc& target : in.subspan(2 * roots))
      gradients.emplace_back(target.shape, target.dtype);
    return gradients;
  }
  void reference(Inputs /*in*/, Outputs /*out*/) const {}
};

}  // namespace tenon
