#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/rotary.hpp"

namespace tenon {

struct RotaryEmbedding {
  static constexpr OpNames names{"rotary_embedding", "x cos sin", "y", "interleaved",
                                 "x:cos x:sin cos:x sin:x"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  RotaryOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
