#pragma once

#include "ops/pool_geometry.hpp"
#include "runtime/operator/op.hpp"

namespace tenon {

inline constexpr NameList pool_attributes =
    "kernel stride padding padding_end dilation ceil_mode count_padding";

inline Dims spatial_sizes(const Desc& desc) {
  return desc.rank() > 2 ? desc.shape.slice(2) : Dims{};
}

struct MaxPool {
  static constexpr OpNames names{"max_pool", "x", "y", pool_attributes, "x"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};
  PoolOptions options;

  PoolGeometry geometry(DescSpan in) const { return PoolGeometry::sliding(in[0].shape, options); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct MaxPoolWithIndices {
  static constexpr OpNames names{"max_pool_with_indices", "x", "y indices", pool_attributes, "x"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};
  PoolOptions options;

  PoolGeometry geometry(DescSpan in) const { return PoolGeometry::sliding(in[0].shape, options); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

/// Finds the maxima again, which costs about as much as reading saved indices would.
struct MaxPoolBackward {
  static constexpr OpNames names{"max_pool_backward", "dy x", "dx", pool_attributes};
  PoolOptions options;

  PoolGeometry geometry(DescSpan in) const { return PoolGeometry::sliding(in[1].shape, options); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

struct AvgPool {
  static constexpr OpNames names{"avg_pool", "x", "y", pool_attributes};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};
  PoolOptions options;

  PoolGeometry geometry(DescSpan in) const { return PoolGeometry::sliding(in[0].shape, options); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct AvgPoolBackward {
  static constexpr OpNames names{
      "avg_pool_backward", "dy", "dx",
      "kernel stride padding padding_end dilation ceil_mode count_padding x_shape"};
  PoolOptions options;
  Shape x_shape;

  PoolGeometry geometry(DescSpan /*in*/) const { return PoolGeometry::sliding(x_shape, options); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

/// With no size, global pooling.
struct AdaptiveMaxPool {
  static constexpr OpNames names{"adaptive_max_pool", "x", "y", "size", "x"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};
  Dims size;

  PoolGeometry geometry(DescSpan in) const { return PoolGeometry::adaptive(in[0].shape, size); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct AdaptiveMaxPoolBackward {
  static constexpr OpNames names{"adaptive_max_pool_backward", "dy x", "dx"};

  PoolGeometry geometry(DescSpan in) const {
    return PoolGeometry::adaptive(in[1].shape, spatial_sizes(in[0]));
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

/// With no size, global pooling.
struct AdaptiveAvgPool {
  static constexpr OpNames names{"adaptive_avg_pool", "x", "y", "size"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};
  Dims size;

  PoolGeometry geometry(DescSpan in) const { return PoolGeometry::adaptive(in[0].shape, size); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct AdaptiveAvgPoolBackward {
  static constexpr OpNames names{"adaptive_avg_pool_backward", "dy", "dx", "x_shape"};
  Shape x_shape;

  PoolGeometry geometry(DescSpan in) const {
    return PoolGeometry::adaptive(x_shape, spatial_sizes(in[0]));
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
