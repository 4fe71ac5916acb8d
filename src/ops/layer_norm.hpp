#pragma once

#include "ops/norm_geometry.hpp"

// The norms that take their statistics from each item of a batch. Their backward passes measure
// those again, which costs little beside reading x.

namespace tenon {

/// Normalises x + residual. The compiler fuses the residual, which has the shape of x.
struct LayerNorm {
  static constexpr OpNames names{"layer_norm", "x scale? bias? residual?", "y", "axis epsilon",
                                 "x scale residual"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower,
                                   .layouts = OpTraits::Layouts::its_own,
                                   .parameters = "scale bias"};
  LayerNormOptions options;

  NormGeometry geometry(const Shape& x) const { return NormGeometry::of_layer(x, options, true); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct LayerNormBackward {
  static constexpr OpNames names{"layer_norm_backward", "dy x scale?", "dx dscale dbias",
                                 "axis epsilon"};
  LayerNormOptions options;

  NormGeometry geometry(const Shape& x) const { return NormGeometry::of_layer(x, options, true); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

struct RmsNorm {
  static constexpr OpNames names{"rms_norm", "x scale?", "y", "axis epsilon", "x scale"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower,
                                   .layouts = OpTraits::Layouts::its_own,
                                   .parameters = "scale"};
  LayerNormOptions options;

  NormGeometry geometry(const Shape& x) const { return NormGeometry::of_layer(x, options, false); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct RmsNormBackward {
  static constexpr OpNames names{"rms_norm_backward", "dy x scale?", "dx dscale", "axis epsilon"};
  LayerNormOptions options;

  NormGeometry geometry(const Shape& x) const { return NormGeometry::of_layer(x, options, false); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

/// With one group per channel, instance norm.
struct GroupNorm {
  static constexpr OpNames names{"group_norm", "x scale? bias?", "y", "groups epsilon", "x scale"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower,
                                   .parameters = "scale bias"};
  GroupNormOptions options;

  NormGeometry geometry(const Shape& x) const { return NormGeometry::of_groups(x, options); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct GroupNormBackward {
  static constexpr OpNames names{"group_norm_backward", "dy x scale?", "dx dscale dbias",
                                 "groups epsilon"};
  GroupNormOptions options;

  NormGeometry geometry(const Shape& x) const { return NormGeometry::of_groups(x, options); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
