#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/cumsum.hpp"

namespace tenon {

struct Cumsum {
  static constexpr OpNames names{"cumsum", "x", "y", "axis exclusive reverse"};
  int64_t axis = 0;
  CumsumOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

}  // namespace tenon
