#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/pad.hpp"

namespace tenon {

constexpr NameList names_of(PadMode /*unused*/) { return "constant reflect edge wrap"; }

/// One axis of a padded array: `kept` elements of x from `first` on, moved to position `before`.
struct PaddedAxis {
  /// The position in x that position `at` repeats; -1 for the constant.
  int64_t source(int64_t at) const;

  int64_t first;
  int64_t kept;
  int64_t before;
  int64_t size;
  PadMode mode;
};

struct Pad {
  static constexpr OpNames names{"pad", "x", "y", "padding padding_end mode value"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower, .only_moves = true};
  PadOptions options;

  /// Throws unless the options fit x.
  std::vector<PaddedAxis> axes(const Shape& x) const;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

}  // namespace tenon
