#pragma once

#include "runtime/operator/op.hpp"

namespace tenon {

/// A function that a convolution or a linear layer applies last, after bias and residual.
struct Activation {
  enum class Kind : uint8_t {
    none,
    relu,
    leaky_relu,  ///< Slope alpha below zero.
    clip,        ///< To [alpha, beta].
    elu,         ///< Towards -alpha.
    gelu,
    gelu_tanh,
    silu,
    sigmoid,
    tanh,
    hard_sigmoid,  ///< alpha * x + beta, clipped to [0, 1].
    hard_swish,
  };

  Kind kind = Kind::none;
  double alpha = 0;
  double beta = 0;

  explicit operator bool() const { return kind != Kind::none; }
  double operator()(double x) const;
};

constexpr NameList names_of(Activation::Kind /*unused*/) {
  return "none relu leaky_relu clip elu gelu gelu_tanh silu sigmoid tanh hard_sigmoid hard_swish";
}

/// For reference kernels: y = activation(y + residual), where the residual may be absent.
void finish_output(const Values& y, const Values& residual, const Activation& activation);

}  // namespace tenon
