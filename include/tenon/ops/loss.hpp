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
///
/// Floating labels in the shape of the logits are probabilities. Their `mean` is over the items.
TENON_API NDArray cross_entropy(const NDArray& logits, const NDArray& labels,
                                const CrossEntropyOptions& options = {}, const Output& out = {});

/// As above, with class_weights [C], which may be undefined and get no gradient.
TENON_API NDArray cross_entropy(const NDArray& logits, const NDArray& labels,
                                const NDArray& class_weights, const CrossEntropyOptions& options,
                                const Output& out = {});

/// The gradient of `cross_entropy` at its logits, for integer labels.
TENON_API NDArray cross_entropy_backward(const NDArray& dy, const NDArray& logits,
                                         const NDArray& labels, const NDArray& class_weights = {},
                                         const CrossEntropyOptions& options = {},
                                         const Output& out = {});

struct NllLossOptions {
  /// `mean` divides by the total class weight of the labels that count, so it is NaN of none.
  LossReduction reduction = LossReduction::mean;
  int64_t ignore_index = -100;  ///< A label that adds nothing to the loss or its gradient.
};

/// The negative of log_probs [N, C, ...] or [C] at the i64 or i32 labels [N, ...] or [].
TENON_API NDArray nll_loss(const NDArray& log_probs, const NDArray& labels,
                           const NllLossOptions& options = {}, const Output& out = {});

/// As above, with class_weights [C], which may be undefined and get no gradient.
TENON_API NDArray nll_loss(const NDArray& log_probs, const NDArray& labels,
                           const NDArray& class_weights, const NllLossOptions& options,
                           const Output& out = {});

struct BinaryCrossEntropyOptions {
  NDArray weight = {};      ///< Scales each element's loss; it broadcasts to the logits.
  NDArray pos_weight = {};  ///< The same for the term of a positive target alone.
  LossReduction reduction = LossReduction::mean;
};

/// -target * log(p) - (1 - target) * log(1 - p) for p = sigmoid(logits), in arrays of one shape.
TENON_API NDArray binary_cross_entropy_with_logits(const NDArray& logits, const NDArray& target,
                                                   const BinaryCrossEntropyOptions& options = {});

/// As LossReduction. `batchmean` divides the sum by the size of the first axis.
enum class KlReduction : uint8_t { mean, sum, none, batchmean };

struct KlDivOptions {
  KlReduction reduction = KlReduction::mean;  ///< "batchmean" gives the mean divergence of a batch.
  bool log_target = false;                    ///< The target holds logarithms too.
};

/// target * (log(target) - log_probs), for floating arrays of one shape; 0 where the target is.
TENON_API NDArray kl_div(const NDArray& log_probs, const NDArray& target,
                         const KlDivOptions& options = {});

struct CtcLossOptions {
  int64_t blank = 0;  ///< The class that stands for no label.
  /// `mean` first divides each item's loss by its target's length, or by 1 if that is 0.
  LossReduction reduction = LossReduction::mean;
  bool zero_infinity = false;  ///< An item that has no alignment gets a loss and gradient of 0.
};

/// Connectionist temporal classification: the negative log of the probability of all alignments of
/// log_probs [T, N, C] with the targets, which are padded to [N, S] or joined into one vector.
///
/// Targets and both lengths [N] are i64 or i32. One item alone has [T, C], [S] and lengths [].
TENON_API NDArray ctc_loss(const NDArray& log_probs, const NDArray& targets,
                           const NDArray& input_lengths, const NDArray& target_lengths,
                           const CtcLossOptions& options = {}, const Output& out = {});

struct L1LossOptions {
  LossReduction reduction = LossReduction::mean;
};

/// abs(x - target), for floating arrays of one shape.
TENON_API NDArray l1_loss(const NDArray& x, const NDArray& target,
                          const L1LossOptions& options = {});

struct HuberLossOptions {
  LossReduction reduction = LossReduction::mean;
  double delta = 1;  ///< The distance from which the loss grows in a straight line.
};

/// (x - target)^2 / 2 within `delta`, and its tangents beyond, for floating arrays of one shape.
TENON_API NDArray huber_loss(const NDArray& x, const NDArray& target,
                             const HuberLossOptions& options = {});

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
