#pragma once

#include "ops/loss.hpp"

namespace tenon {

struct NllLoss {
  static constexpr OpNames names{.op = "nll_loss",
                                 .inputs = "log_probs labels class_weights?",
                                 .outputs = "loss",
                                 .attributes = "reduction ignore_index",
                                 .saved = "labels class_weights"};
  NllLossOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

/// The gradient at log-probabilities with this many classes, whose values do not matter.
struct NllLossBackward {
  static constexpr OpNames names{"nll_loss_backward", "dy labels class_weights?", "dlog_probs",
                                 "reduction ignore_index classes"};
  NllLossOptions options;
  int64_t classes = 1;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

}  // namespace tenon
