#pragma once

#include "tenon/ndarray.hpp"

// A norm gives y = (x - mean) / sqrt(variance + epsilon) * scale + bias, with the shape of x.
// Scale and bias may be undefined arrays. They and the statistics have the dtype of x, or are f32
// when it is bf16 or f16. Backward functions take dy, the gradient of y.

namespace tenon {

/// The gradients of a norm's inputs. One that was skipped is the array given for it, if any.
struct NormGradients {
  NDArray x;
  NDArray scale;
  NDArray bias;
};

/// Where those gradients go.
struct NormGradientOutputs {
  Output x = {};
  Output scale = {};
  Output bias = {};
};

struct BatchNormOptions {
  int64_t axis = 1;  ///< That of the channels.
  double epsilon = 1e-5;
  double momentum = 0.1;  ///< The batch's share in the new running statistics.
};

struct BatchNormResult {
  NDArray y;
  /// The batch's mean and biased variance, [C], through which no gradient flows.
  NDArray mean;
  NDArray variance;
};

/// Normalises x [N, C, ...] with the given scale, bias, mean and variance, all [C].
TENON_API NDArray batch_norm(const NDArray& x, const NDArray& scale, const NDArray& bias,
                             const NDArray& mean, const NDArray& variance,
                             const BatchNormOptions& options = {}, const Output& out = {});

/// Normalises x [N, C, ...] by the batch's statistics, and moves running_mean and running_variance
/// [C], unless both are undefined, in place towards its mean and unbiased variance.
TENON_API BatchNormResult batch_norm_training(const NDArray& x, const NDArray& scale,
                                              const NDArray& bias, const NDArray& running_mean,
                                              const NDArray& running_variance,
                                              const BatchNormOptions& options = {},
                                              const Output& out = {});

/// The gradients of `batch_norm`, whose statistics are frozen.
TENON_API NormGradients batch_norm_backward(const NDArray& dy, const NDArray& x,
                                            const NDArray& scale, const NDArray& mean,
                                            const NDArray& variance,
                                            const BatchNormOptions& options = {},
                                            const NormGradientOutputs& out = {});

/// The gradients of `batch_norm_training`, given the mean and variance that it returned.
TENON_API NormGradients batch_norm_training_backward(const NDArray& dy, const NDArray& x,
                                                     const NDArray& scale, const NDArray& mean,
                                                     const NDArray& variance,
                                                     const BatchNormOptions& options = {},
                                                     const NormGradientOutputs& out = {});

struct LayerNormOptions {
  int64_t axis = -1;  ///< The first of the axes that are normalised together.
  double epsilon = 1e-5;
};

/// Normalises x over its axes from `axis` on, whose sizes are the shape of scale and bias.
TENON_API NDArray layer_norm(const NDArray& x, const NDArray& scale, const NDArray& bias,
                             const LayerNormOptions& options = {}, const Output& out = {});

/// The gradients of `layer_norm`.
TENON_API NormGradients layer_norm_backward(const NDArray& dy, const NDArray& x,
                                            const NDArray& scale,
                                            const LayerNormOptions& options = {},
                                            const NormGradientOutputs& out = {});

/// x / sqrt(mean(x^2) + epsilon) * scale, over the axes from `axis` on, whose sizes scale has.
TENON_API NDArray rms_norm(const NDArray& x, const NDArray& scale,
                           const LayerNormOptions& options = {}, const Output& out = {});

/// The gradients of `rms_norm`, which has no bias.
TENON_API NormGradients rms_norm_backward(const NDArray& dy, const NDArray& x, const NDArray& scale,
                                          const LayerNormOptions& options = {},
                                          const NormGradientOutputs& out = {});

struct GroupNormOptions {
  int64_t groups = 1;
  double epsilon = 1e-5;
};

/// Normalises each group of channels in each item of x [N, C, ...], with scale and bias [C].
TENON_API NDArray group_norm(const NDArray& x, const NDArray& scale, const NDArray& bias,
                             const GroupNormOptions& options, const Output& out = {});

/// The gradients of `group_norm`, and with one group per channel those of `instance_norm`.
TENON_API NormGradients group_norm_backward(const NDArray& dy, const NDArray& x,
                                            const NDArray& scale, const GroupNormOptions& options,
                                            const NormGradientOutputs& out = {});

struct InstanceNormOptions {
  double epsilon = 1e-5;
};

/// Normalises each channel in each item of x [N, C, spatial...], with scale and bias [C].
TENON_API NDArray instance_norm(const NDArray& x, const NDArray& scale, const NDArray& bias,
                                const InstanceNormOptions& options = {}, const Output& out = {});

struct LrnOptions {
  int64_t size = 5;  ///< Channel c sums from c - (size - 1) / 2 to c + size / 2.
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

/// x / (k + alpha / size * the sum of x^2 over nearby channels)^beta, for x [N, C, ...].
TENON_API NDArray lrn(const NDArray& x, const LrnOptions& options = {}, const Output& out = {});

/// The gradient of the input of `lrn`.
TENON_API NDArray lrn_backward(const NDArray& dy, const NDArray& x, const LrnOptions& options = {},
                               const Output& out = {});

}  // namespace tenon
