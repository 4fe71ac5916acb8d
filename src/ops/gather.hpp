#pragma once

#include "ops/selection.hpp"
#include "runtime/operator/op.hpp"

namespace tenon {

struct Gather {
  static constexpr OpNames names{"gather", "x indices", "y", "axis", "indices"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower, .only_moves = true};
  int64_t axis = 0;

  Selection selection(const Shape& x, const Shape& indices) const {
    return Selection::of_slices(x, indices, axis);
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

/// Adds each slice of dy to the slice of x that it came from; x has `size` of them along `axis`.
struct GatherBackward {
  static constexpr OpNames names{"gather_backward", "dy indices", "dx", "axis size"};
  int64_t axis = 0;
  int64_t size = 0;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

struct GatherElements {
  static constexpr OpNames names{"gather_elements", "x indices", "y", "axis", "indices"};
  static constexpr OpTraits traits{.only_moves = true};
  int64_t axis = 0;

  Selection selection(const Shape& x, const Shape& indices) const {
    return Selection::of_elements(x, indices, axis);
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct GatherNd {
  static constexpr OpNames names{"gather_nd", "x indices", "y", "batch_axes", "indices"};
  static constexpr OpTraits traits{.only_moves = true};
  int64_t batch_axes = 0;

  Selection selection(const Shape& x, const Shape& indices) const {
    return Selection::of_tuples(x, indices, batch_axes);
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

}  // namespace tenon
