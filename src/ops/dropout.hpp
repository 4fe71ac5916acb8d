#pragma once

#include "core/random_bits.hpp"
#include "runtime/operator/op.hpp"

namespace tenon {

/// Which elements one draw keeps, by their row-major position.
struct DropoutMask {
  DropoutMask(double probability, int64_t draw);

  bool keeps(int64_t position) const { return random_bits(key, position) >> 11 >= threshold; }

  uint64_t key;
  uint64_t threshold;  ///< Out of 2^53.
  double gain;         ///< For the elements that are kept.
};

/// `draw` is one i64, so that a new mask needs no new kernel. The operator is its own gradient.
struct Dropout {
  static constexpr OpNames names{"dropout", "x draw", "y", "probability", "draw"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};
  double probability = 0.5;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

}  // namespace tenon
