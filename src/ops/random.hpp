#pragma once

#include "runtime/operator/op.hpp"

namespace tenon {

/// What `randn` or `rand` make of one draw of a generator. The draw is an input, so that a compiled
/// function can be given another for each run.
struct Random {
  enum class Distribution : uint8_t { normal, uniform };

  static constexpr OpNames names{"random", "draw", "y", "distribution shape dtype"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  Distribution distribution = Distribution::normal;
  Shape shape;
  DType dtype = DType::f32;

  /// Writes the result as elements of `stored`, on the available threads.
  void fill(int64_t draw, DType stored, void* elements) const;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

constexpr NameList names_of(Random::Distribution /*unused*/) { return "normal uniform"; }

}  // namespace tenon
