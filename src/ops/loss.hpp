#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/loss.hpp"

namespace tenon {

constexpr NameList names_of(LossReduction /*unused*/) { return "mean sum none"; }

/// The axis of the classes in logits of this shape.
inline size_t class_axis(const Shape& logits) { return logits.size() == 1 ? 0 : 1; }

/// A loss of these items.
Desc reduced(const Shape& items, DType dtype, LossReduction reduction);

void require_gradient_of(const Desc& loss, const Desc& dy);

/// Checks scores [N, C, ...] or [C], labels and class weights, and gives the shape of the labels.
Shape labelled_items(DescSpan in, std::string_view role);

/// Throws unless each label is a class or is ignored.
void require_labels(std::span<const int64_t> labels, int64_t classes, int64_t ignore_index);

struct CrossEntropy {
  static constexpr OpNames names{.op = "cross_entropy",
                                 .inputs = "logits labels class_weights?",
                                 .outputs = "loss",
                                 .attributes = "reduction ignore_index label_smoothing",
                                 .saved = "logits labels class_weights"};
  CrossEntropyOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct CrossEntropyBackward {
  static constexpr OpNames names{"cross_entropy_backward", "dy logits labels class_weights?",
                                 "dlogits", "reduction ignore_index label_smoothing"};
  CrossEntropyOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

struct MseLoss {
  static constexpr OpNames names{"mse_loss", "x target", "loss", "reduction", "x target"};
  LossReduction reduction = LossReduction::mean;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct MseLossBackward {
  static constexpr OpNames names{"mse_loss_backward", "dy x target", "dx", "reduction"};
  LossReduction reduction = LossReduction::mean;

  /// What (x - target) * dy is multiplied by.
  double factor(int64_t size) const {
    return reduction == LossReduction::mean ? 2 / static_cast<double>(size) : 2;
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

/// The sum of all squares as f64, which holds it for the largest f32 elements too.
struct SquaredNorm {
  static constexpr OpNames names{"squared_norm", "x", "y"};

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const { return {static_cast<double>(in[0].size)}; }
};

}  // namespace tenon
