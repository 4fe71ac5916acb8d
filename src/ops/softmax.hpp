#pragma once

#include "runtime/operator/op.hpp"

namespace tenon {

/// Exponentiates and normalises along `axis`, so that each slice sums to one; or its logarithm.
template <bool Logarithm>
struct SoftmaxOf {
  static constexpr OpNames names{Logarithm ? "log_softmax" : "softmax", "x", "y", "axis", "y"};
  int64_t axis = -1;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

template <bool Logarithm>
struct SoftmaxBackwardOf {
  static constexpr OpNames names{Logarithm ? "log_softmax_backward" : "softmax_backward", "dy y",
                                 "dx", "axis"};
  int64_t axis = -1;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

using Softmax = SoftmaxOf<false>;
using LogSoftmax = SoftmaxOf<true>;
using SoftmaxBackward = SoftmaxBackwardOf<false>;
using LogSoftmaxBackward = SoftmaxBackwardOf<true>;

}  // namespace tenon
