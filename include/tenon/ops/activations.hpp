#pragma once

#include <optional>

#include "tenon/ndarray.hpp"

// Each works on every element of a floating array, and gives its shape, dtype and layout. The two
// arrays of a backward function have one shape and dtype.

namespace tenon {

struct HardSigmoidOptions {
  double alpha = 1.0 / 6;
  double beta = 0.5;
};

/// A bound that is left out does not apply. Where they cross, `max` holds.
struct ClipOptions {
  std::optional<double> min = {};
  std::optional<double> max = {};
};

/// max(x, 0), for integers too.
TENON_API NDArray relu(const NDArray& x, const Output& out = {});

/// x above zero, else slope * x.
TENON_API NDArray leaky_relu(const NDArray& x, double slope = 0.01, const Output& out = {});

/// x above zero, else alpha * (exp(x) - 1).
TENON_API NDArray elu(const NDArray& x, double alpha = 1, const Output& out = {});

/// 1.0507 * elu(x, 1.6733), which keeps mean 0 and variance 1.
TENON_API NDArray selu(const NDArray& x, const Output& out = {});

/// x above zero, else alpha * (exp(x / alpha) - 1); alpha must not be 0.
TENON_API NDArray celu(const NDArray& x, double alpha = 1, const Output& out = {});

/// x times the standard normal distribution function of x.
TENON_API NDArray gelu(const NDArray& x, const Output& out = {});

/// The approximation of `gelu` by tanh.
TENON_API NDArray gelu_tanh(const NDArray& x, const Output& out = {});

/// x * sigmoid(x).
TENON_API NDArray silu(const NDArray& x, const Output& out = {});

/// 1 / (1 + exp(-x)).
TENON_API NDArray sigmoid(const NDArray& x, const Output& out = {});

/// The hyperbolic tangent.
TENON_API NDArray tanh(const NDArray& x, const Output& out = {});

/// log(1 + exp(beta * x)) / beta, without overflow; beta must not be 0.
TENON_API NDArray softplus(const NDArray& x, double beta = 1, const Output& out = {});

/// x / (1 + |x|).
TENON_API NDArray softsign(const NDArray& x, const Output& out = {});

/// x * tanh(softplus(x)).
TENON_API NDArray mish(const NDArray& x, const Output& out = {});

/// alpha * x + beta, clipped to [0, 1].
TENON_API NDArray hard_sigmoid(const NDArray& x, const HardSigmoidOptions& options = {},
                               const Output& out = {});

/// x * hard_sigmoid(x).
TENON_API NDArray hard_swish(const NDArray& x, const Output& out = {});

/// x held within the bounds, for integers too: `clip(x, {0, 6})`, `clip(x, {.max = 1})`.
TENON_API NDArray clip(const NDArray& x, const ClipOptions& bounds, const Output& out = {});

/// The gradient of `relu` at its input, from dy and its output y.
TENON_API NDArray relu_backward(const NDArray& dy, const NDArray& y, const Output& out = {});

/// The gradient of `leaky_relu` at its input, from dy and its input x.
TENON_API NDArray leaky_relu_backward(const NDArray& dy, const NDArray& x, double slope = 0.01,
                                      const Output& out = {});

/// The gradient of `elu` at its input, from dy and its input x.
TENON_API NDArray elu_backward(const NDArray& dy, const NDArray& x, double alpha = 1,
                               const Output& out = {});

/// The gradient of `selu` at its input, from dy and its input x.
TENON_API NDArray selu_backward(const NDArray& dy, const NDArray& x, const Output& out = {});

/// The gradient of `celu` at its input, from dy and its input x.
TENON_API NDArray celu_backward(const NDArray& dy, const NDArray& x, double alpha = 1,
                                const Output& out = {});

/// The gradient of `gelu` at its input, from dy and its input x.
TENON_API NDArray gelu_backward(const NDArray& dy, const NDArray& x, const Output& out = {});

/// The gradient of `gelu_tanh` at its input, from dy and its input x.
TENON_API NDArray gelu_tanh_backward(const NDArray& dy, const NDArray& x, const Output& out = {});

/// The gradient of `silu` at its input, from dy and its input x.
TENON_API NDArray silu_backward(const NDArray& dy, const NDArray& x, const Output& out = {});

/// The gradient of `sigmoid` at its input, from dy and its output y.
TENON_API NDArray sigmoid_backward(const NDArray& dy, const NDArray& y, const Output& out = {});

/// The gradient of `tanh` at its input, from dy and its output y.
TENON_API NDArray tanh_backward(const NDArray& dy, const NDArray& y, const Output& out = {});

/// The gradient of `softplus` at its input, from dy and its input x.
TENON_API NDArray softplus_backward(const NDArray& dy, const NDArray& x, double beta = 1,
                                    const Output& out = {});

/// The gradient of `softsign` at its input, from dy and its input x.
TENON_API NDArray softsign_backward(const NDArray& dy, const NDArray& x, const Output& out = {});

/// The gradient of `mish` at its input, from dy and its input x.
TENON_API NDArray mish_backward(const NDArray& dy, const NDArray& x, const Output& out = {});

/// The gradient of `hard_sigmoid` at its input, from dy and its input x.
TENON_API NDArray hard_sigmoid_backward(const NDArray& dy, const NDArray& x,
                                        const HardSigmoidOptions& options = {},
                                        const Output& out = {});

/// The gradient of `hard_swish` at its input, from dy and its input x.
TENON_API NDArray hard_swish_backward(const NDArray& dy, const NDArray& x, const Output& out = {});

/// The gradient of `clip` at its input, from dy and its input x.
TENON_API NDArray clip_backward(const NDArray& dy, const NDArray& x, const ClipOptions& bounds,
                                const Output& out = {});

}  // namespace tenon
