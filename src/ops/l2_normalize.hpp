#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/l2_normalize.hpp"

namespace tenon {

struct L2Normalize {
  static constexpr OpNames names{"l2_normalize", "x", "y", "axis epsilon", "x y"};
  L2NormalizeOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

}  // namespace tenon
