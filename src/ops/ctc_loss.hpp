#pragma once

#include "core/function_ref.hpp"
#include "core/parallel.hpp"
#include "ops/loss.hpp"

// An alignment gives each frame one of 2S + 1 *states*: the S labels of the target, with a blank
// before, between and after them. From frame to frame it stays, moves to the next state, or skips
// the blank between two labels that differ.

namespace tenon {

struct CtcGeometry {
  CtcGeometry(const Shape& log_probs, const Shape& targets);

  int64_t frames;
  int64_t items;
  int64_t classes;
  /// The labels of one item if they are padded, and of all if they are joined.
  int64_t labels;
  bool is_padded;
};

struct CtcItem {
  int64_t states() const { return 2 * length + 1; }
  int64_t class_at(int64_t state) const { return state % 2 == 0 ? blank : labels[state / 2]; }
  /// Whether the state can follow the one before its neighbour.
  bool skips_to(int64_t state) const {
    return state >= 2 && state < states() && class_at(state) != class_at(state - 2);
  }

  int64_t index;
  int64_t frames;
  const int64_t* labels;
  int64_t length;
  int64_t blank;
  /// What its loss counts in the result.
  double share;
};

/// The targets and lengths of one run.
class CtcBatch {
 public:
  /// Throws unless all lengths, and the labels within them, are in range.
  CtcBatch(const CtcGeometry& g, const CtcLossOptions& options, const int64_t* targets,
           const int64_t* input_lengths, const int64_t* target_lengths);

  void for_each(Share items, FunctionRef<void(const CtcItem&)> visit) const;

 private:
  CtcGeometry g_;
  CtcLossOptions options_;
  const int64_t* targets_;
  const int64_t* input_lengths_;
  const int64_t* target_lengths_;
};

struct CtcLoss {
  static constexpr OpNames names{.op = "ctc_loss",
                                 .inputs = "log_probs targets input_lengths target_lengths",
                                 .outputs = "loss",
                                 .attributes = "blank reduction zero_infinity",
                                 .saved = "log_probs targets input_lengths target_lengths"};
  CtcLossOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs /*in*/) const { return {.magnitude = 1}; }
};

/// The gradient is NaN over the frames of an item whose loss is not finite.
struct CtcLossBackward {
  static constexpr OpNames names{"ctc_loss_backward",
                                 "dy log_probs targets input_lengths target_lengths", "dlog_probs",
                                 "blank reduction zero_infinity"};
  CtcLossOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const { return {static_cast<double>(in[1].shape[0])}; }
};

}  // namespace tenon
