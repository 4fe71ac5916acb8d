#pragma once

#include "runtime/operator/op.hpp"

namespace tenon {

struct Concat {
  static constexpr OpNames names{"concat", "arrays...", "y", "axis"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower, .only_moves = true};
  int64_t axis = 0;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;

  /// The order of axes, slowest first, in which most elements of the parts lie.
  static Dims common_order(DescSpan parts);
};

}  // namespace tenon
