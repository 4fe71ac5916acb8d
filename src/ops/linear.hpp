#pragma once

#include "ops/epilogue.hpp"
#include "runtime/operator/op.hpp"

namespace tenon {

/// y = activation(x times the transpose of weight + bias + residual). The compiler fuses the last
/// two. The weight [M, K] may be a transposed view.
struct Linear {
  static constexpr OpNames names{.op = "linear",
                                 .inputs = "x weight bias? residual?",
                                 .outputs = "y",
                                 .attributes = "activation alpha beta",
                                 .saved = "x:weight weight:x"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::product,
                                   .layouts = OpTraits::Layouts::its_own,
                                   .weights = "weight bias"};
  Activation activation;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

}  // namespace tenon
