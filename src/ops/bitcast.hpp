#pragma once

#include "runtime/operator/op.hpp"

namespace tenon {

struct Bitcast {
  static constexpr OpNames names{"bitcast", "x", "y", "dtype"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower, .jumps = true};
  DType dtype = DType::i32;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

}  // namespace tenon
