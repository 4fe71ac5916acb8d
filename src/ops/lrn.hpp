#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/norm.hpp"

namespace tenon {

/// The channels that a window reaches on each side of its own.
struct LrnReach {
  LrnReach(const LrnOptions& options, int64_t channels);

  int64_t before;
  int64_t after;
};

struct Lrn {
  static constexpr OpNames names{"lrn", "x", "y", "size alpha beta k", "x"};
  LrnOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct LrnBackward {
  static constexpr OpNames names{"lrn_backward", "dy x", "dx", "size alpha beta k"};
  LrnOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
