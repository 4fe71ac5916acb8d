#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/norm.hpp"

// What batch, layer, RMS and group norm share. They differ in which elements form a set, over which
// a mean and a variance are taken.

namespace tenon {

/// A row-major x as [outer, channels, inner], with one scale and one bias per channel.
struct NormGeometry {
  /// These throw unless x fits the options.
  static NormGeometry of_batch(const Shape& x, int64_t axis, double epsilon);
  static NormGeometry of_layer(const Shape& x, const LayerNormOptions& options, bool centred);
  static NormGeometry of_groups(const Shape& x, const GroupNormOptions& options);

  int64_t sets() const { return across_outer ? groups : outer * groups; }
  int64_t set_size() const { return (across_outer ? outer : 1) * (channels / groups) * inner; }
  int64_t channel_of(int64_t position) const { return position / inner % channels; }
  int64_t set_of(int64_t position) const {
    const int64_t group = position / inner / (channels / groups);
    return across_outer ? group % groups : group;
  }

  int64_t outer;
  int64_t channels;
  int64_t inner;
  int64_t groups;     ///< Of consecutive channels; at least 1.
  bool across_outer;  ///< Whether a set holds its group at every outer index, or at one.
  bool centred;       ///< If not, the mean counts as 0.
  double epsilon;
  Shape parameter_shape;
};

/// One mean and one biased variance per set.
struct Moments {
  static Moments measure(const NormGeometry& geometry, const Values& x);
  static Moments given(const Values& mean, const Values& variance);

  std::vector<double> mean;
  std::vector<double> variance;
  bool frozen = false;  ///< Whether they are constants rather than functions of x.
};

/// Checks a scale, a bias or a statistic, which may be absent.
void require_parameter(const NormGeometry& geometry, const Desc& desc, std::string_view role,
                       const Desc& x);

/// Checks the three, and describes y.
Desc infer_norm(const NormGeometry& geometry, const Desc& x, const Desc& scale, const Desc& bias);

/// Checks inputs that begin with dy, x and scale, and describes dx, dscale and dbias.
Descs infer_norm_backward(const NormGeometry& geometry, DescSpan in);

void normalize(const NormGeometry& geometry, const Moments& moments, const Values& x,
               const Values& scale, const Values& bias, const Values& y);

/// From inputs that begin with dy, x and scale to dx, dscale and, if there is a third, dbias.
void normalize_backward(const NormGeometry& geometry, const Moments& moments, Inputs in,
                        Outputs out);

Rounding rounding_of_norm(const NormGeometry& geometry, const Moments& moments, const Values& x,
                          const Values& scale);
Rounding rounding_of_norm_backward(const NormGeometry& geometry, const Moments& moments, Inputs in);

/// Skips those gradients of x, scale and bias, the first inputs, that are not wanted.
NormGradientOutputs wanted_gradients(const GradientArgs& args);

/// The wanted gradients of those inputs, each in its input's dtype.
Arrays input_gradients(const GradientArgs& args, const NormGradients& gradients);

/// Runs an operator whose outputs are dx, dscale and perhaps dbias.
NormGradients dispatch_norm_backward(const Op& op, const Arrays& inputs,
                                     const NormGradientOutputs& out);

}  // namespace tenon
