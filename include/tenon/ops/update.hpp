#pragma once

#include "tenon/ndarray.hpp"

// One optimiser step for one parameter, in place and in one pass, for those who keep the state
// themselves; <tenon/optimizers.hpp> keeps it for them.
//
// The gradient has the parameter's shape and dtype. So has the state, which starts as zeros, but it
// is f32 for a bf16 or f16 parameter. The learning rate is a floating array of rank 0, so a new
// value needs no new kernel. No update is recorded for gradients.

namespace tenon {

struct SgdOptions {
  double momentum = 0;
  double weight_decay = 0;  ///< This multiple of the parameter is added to the gradient.
  bool nesterov = false;
};

/// velocity = momentum * velocity + gradient, and parameter -= learning_rate * velocity. Without
/// momentum the velocity may be undefined.
TENON_API void sgd_update(const NDArray& parameter, const NDArray& gradient,
                          const NDArray& velocity, const NDArray& learning_rate,
                          const SgdOptions& options = {});

struct AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;  ///< The parameter shrinks by learning_rate times this.
};

/// Moves the running means of the gradient and its square, and the parameter by Adam's rule with
/// decoupled weight decay. `step` is an integer array of rank 0, which is 1 for the first update.
TENON_API void adamw_update(const NDArray& parameter, const NDArray& gradient,
                            const NDArray& first_moment, const NDArray& second_moment,
                            const NDArray& learning_rate, const NDArray& step,
                            const AdamWOptions& options = {});

}  // namespace tenon
