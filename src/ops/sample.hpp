#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/sample.hpp"

namespace tenon {

/// `draw` is one i64, as in Dropout. A row's own random number picks among the positions that are
/// kept, in the order in which they lie.
struct SampleLogits {
  static constexpr OpNames names{"sample", "logits draw", "y", "temperature top_k top_p"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own, .jumps = true};
  SampleOptions options;

  /// Takes a row's largest logit, or NaN if it has one.
  static void require_choice(double largest, int64_t row);
  static double fraction_for(int64_t draw, int64_t row);

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

}  // namespace tenon
