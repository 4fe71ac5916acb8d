#pragma once

#include "runtime/operator/op.hpp"

namespace tenon {

struct Reshape {
  static constexpr OpNames names{"reshape", "x", "y", "shape"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower,
                                   .layouts = OpTraits::Layouts::its_own};
  Shape shape;

  /// `shape` with its -1 worked out.
  Shape target(const Shape& x) const;

  Descs infer(DescSpan in) const;
  std::optional<View> view(const View& x) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct Transpose {
  static constexpr OpNames names{"transpose", "x", "y", "order"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower,
                                   .layouts = OpTraits::Layouts::its_own};
  Dims order;

  /// `order` with every axis spelled out and none negative.
  Dims full_order(size_t rank) const;

  Descs infer(DescSpan in) const;
  std::optional<View> view(const View& x) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct Slice {
  static constexpr OpNames names{"slice", "x", "y", "axis start stop step"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};
  int64_t axis = 0;
  int64_t start = 0;
  int64_t stop = INT64_MAX;
  int64_t step = 1;

  Descs infer(DescSpan in) const;
  std::optional<View> view(const View& x) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct Broadcast {
  static constexpr OpNames names{"broadcast_to", "x", "y", "shape"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};
  Shape shape;

  Descs infer(DescSpan in) const;
  std::optional<View> view(const View& x) const;
  Arrays gradient(const GradientArgs& args) const;
};

}  // namespace tenon
