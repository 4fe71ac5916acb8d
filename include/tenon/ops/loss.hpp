#pragma once

#include "tenon/ndarray.hpp"

// Backward functions take dy, the gradient of the loss, which has the loss's shape and dtype.

namespace tenon {

/// What becomes of the losses of single items. `mean` and `sum` give an array of rank 0.
enum class LossReduction : uint8_t { mean, sum, none };

struct CrossEntropyOptions {
  /// `mean` divides by the total class weight of the labels that count, so it is NaN of none.
  LossReduction reduction = LossReduction::mean;
  int64_t ignore_index = -100;  ///< A label that adds nothing to the loss or its gradient.
  double label_smoothing = 0;   ///< The share of each target that is spread over all classes.
};

/// The negative log-softmax of logits [N, C, ...] or [C] at the i64 or i32 labels [N, ...] or [].
TENON_API NDArray cross_entropy(const NDArray& logits, const NDArray& labels,
                                const CrossEntropyOptions& options = {}, const Output& out = {});

/// As above, with class_weights [C], which may be undefined and get no gradient.
TENON_API NDArray cross_entropy(const NDArray& logits, const NDArray& labels,
                                const NDArray& class_weights, const CrossEntropyOptions& options,
                                const Output& out = {});

/// The gradient of `cross_entropy` at its logits.
TENON_API NDArray cross_entropy_backward(const NDArray& dy, const NDArray& logits,
                                         const NDArray& labels, const NDArray& class_weights = {},
                                         const CrossEntropyOptions& options = {},
                                         const Output& out = {});

struct MseLossOptions {
  LossReduction reduction = LossReduction::mean;
};

/// (x - target)^2, for floating arrays of one shape.
TENON_API NDArray mse_loss(const NDArray& x, const NDArray& target,
                           const MseLossOptions& options = {}, const Output& out = {});

/// The gradient of `mse_loss` at x; that at the target is its negative.
TENON_API NDArray mse_loss_backward(const NDArray& dy, const NDArray& x, const NDArray& target,
                                    const MseLossOptions& options = {}, const Output& out = {});

}  // namespace tenon
