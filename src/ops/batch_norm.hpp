#pragma once

#include "ops/epilogue.hpp"
#include "ops/norm_geometry.hpp"

namespace tenon {

struct Buffers;

/// Normalises with given statistics, then applies an activation, which the compiler fuses.
struct BatchNorm {
  static constexpr OpNames names{.op = "batch_norm",
                                 .inputs = "x scale? bias? mean variance",
                                 .outputs = "y",
                                 .attributes = "epsilon axis activation alpha beta",
                                 .saved = "x scale mean variance"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower,
                                   .parameters = "scale bias mean variance"};
  double epsilon = 1e-5;
  int64_t axis = 1;
  Activation activation;

  NormGeometry geometry(const Shape& x) const { return NormGeometry::of_batch(x, axis, epsilon); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

/// The last two outputs exist only if the running statistics are given.
struct BatchNormTraining {
  static constexpr OpNames names{
      .op = "batch_norm_training",
      .inputs = "x scale? bias? running_mean? running_variance?",
      .outputs = "y mean variance new_running_mean new_running_variance",
      .attributes = "axis epsilon momentum",
      .saved = "x scale mean variance",
      .untracked = "mean variance new_running_mean new_running_variance"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower,
                                   .parameters = "scale bias running_mean running_variance"};
  BatchNormOptions options;

  NormGeometry geometry(const Shape& x) const {
    return NormGeometry::of_batch(x, options.axis, options.epsilon);
  }
  /// For kernels: writes outputs 3 and 4, if they exist, once outputs 1 and 2 are written.
  template <class T = float>
  void update_running(const NormGeometry& sizes, const Buffers& buffers) const;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct BatchNormBackward {
  static constexpr OpNames names{"batch_norm_backward", "dy x scale? mean variance",
                                 "dx dscale dbias", "epsilon axis training"};
  double epsilon = 1e-5;
  int64_t axis = 1;
  /// Whether mean and variance are those of x, rather than frozen.
  bool training = false;

  NormGeometry geometry(const Shape& x) const { return NormGeometry::of_batch(x, axis, epsilon); }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
