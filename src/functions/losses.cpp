// The losses that are formulas over other operators.

#include <cmath>

#include "core/settings.hpp"
#include "functions/helpers.hpp"
#include "ops/elementwise.hpp"
#include "ops/loss.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/softmax.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {
namespace {

/// Checks the arrays of one call against the first, and has the formula computed in f32 or f64.
class LossArrays {
 public:
  LossArrays(const NDArray& given, const char* role)
      : role_(role), mixes_(active_settings().precision != Precision::f32) {
    require(given.defined(), "the input ", role, " is missing");
    dtype_ = counted_as(given.dtype());
    first = at_least_f32(given, role);
  }

  NDArray of_same_dtype(const NDArray& x, const char* role) const {
    require(x.defined(), "the input ", role, " is missing");
    require(counted_as(x.dtype()) == dtype_, role, " is ", x.dtype(), ", but ", role_, " is ",
            dtype_, "; convert one with astype");
    return at_least_f32(x);
  }

  NDArray of_same_shape(const NDArray& x, const char* role) const {
    NDArray wide = of_same_dtype(x, role);
    require(sized::shape(x) == sized::shape(first), role, " must have the shape ", shape_of(first),
            " of ", role_, ", but has ", shape_of(x));
    return wide;
  }

  NDArray broadcasting(const NDArray& x, const char* role) const {
    NDArray wide = of_same_dtype(x, role);
    bool fits = x.rank() <= first.rank();
    for (int64_t axis = -1; fits && -axis <= static_cast<int64_t>(x.rank()); --axis)
      fits = sized::size(x, axis) == 1 || sized::size(x, axis) == sized::size(first, axis);
    require(fits, role, " ", shape_of(x), " does not broadcast to the shape ", shape_of(first),
            " of ", role_);
    return wide;
  }

  NDArray result(const NDArray& losses, LossReduction reduction) const {
    if (reduction == LossReduction::none) return losses.astype(dtype_);
    return (reduction == LossReduction::sum ? sum(losses) : mean(losses)).astype(dtype_);
  }

  static std::string shape_of(const NDArray& x) { return to_string(sized::shape(x)); }

  NDArray first;

 private:
  /// Under mixed precision a loss is f32, whichever of the two dtypes reach it.
  DType counted_as(DType dtype) const {
    return mixes_ && dtype == DType::bf16 ? DType::f32 : dtype;
  }

  const char* role_;
  bool mixes_;
  Scope in_full_{{.precision = Precision::f32}};
  DType dtype_ = DType::f32;
};

/// weight * value, where a weight of 0 gives 0 for an infinite value too.
NDArray weigh(const NDArray& weight, const NDArray& value) {
  static const Formula& formula = find_formula("weigh");
  return dispatch_one(Elementwise(formula), {weight, value});
}

/// A size that may be open, as a number of x's dtype.
NDArray as_number(const sized::Size& size, const NDArray& x) {
  return reshape(sized::to_array({size}), {}).astype(x.dtype());
}

NDArray entropy_of_probabilities(const NDArray& logits, const NDArray& probabilities,
                                 const NDArray& class_weights, const CrossEntropyOptions& options) {
  const LossArrays in(logits, "logits");
  require(logits.rank() > 0, "logits need an axis of classes, but have shape []");
  NDArray target = in.of_same_shape(probabilities, "floating labels, which are probabilities,");
  const double smoothing = options.label_smoothing;
  require(smoothing >= 0 && smoothing <= 1, "label_smoothing must be in [0, 1], but is ",
          smoothing);
  require(options.ignore_index < 0, "ignore_index is for integer labels, not for probabilities");
  const int64_t axis = logits.rank() == 1 ? 0 : 1;
  const sized::Size classes = sized::size(logits, axis);
  if (smoothing > 0) target = target * (1 - smoothing) + smoothing / as_number(classes, target);
  if (class_weights.defined()) {
    const NDArray weights = in.of_same_dtype(class_weights, "class_weights");
    require(sized::shape(weights) == sized::Sizes{classes}, "class_weights must have shape [",
            to_string(classes), "], but have ", LossArrays::shape_of(weights));
    sized::Sizes along_classes(logits.rank() - axis, 1);
    along_classes[0] = classes;
    target = target * sized::reshape(weights, along_classes);
  }
  return in.result(-sum(weigh(target, log_softmax(in.first, axis)), {.axes = {axis}}),
                   options.reduction);
}

}  // namespace

NDArray cross_entropy(const NDArray& logits, const NDArray& labels,
                      const CrossEntropyOptions& options, const Output& out) {
  return cross_entropy(logits, labels, NDArray(), options, out);
}

NDArray cross_entropy(const NDArray& logits, const NDArray& labels, const NDArray& class_weights,
                      const CrossEntropyOptions& options, const Output& out) {
  if (!labels.defined() || !is_floating(labels.dtype()))
    return apply(CrossEntropy{options}, {logits, labels, class_weights}, out);
  return under_name("cross_entropy", [&] {
    NDArray loss = entropy_of_probabilities(logits, labels, class_weights, options);
    if (!out.array.defined() && out.request == Request::write) return loss;
    const bool is_over_logits = out.request == Request::in_place && !out.array.defined();
    return apply(Copy{loss.dtype()}, {loss}, is_over_logits ? Output(logits) : out);
  });
}

NDArray binary_cross_entropy_with_logits(const NDArray& logits, const NDArray& target,
                                         const BinaryCrossEntropyOptions& options) {
  return under_name("binary_cross_entropy_with_logits", [&] {
    const LossArrays in(logits, "logits");
    NDArray positive = in.of_same_shape(target, "target");
    const NDArray negative = 1 - positive;
    if (options.pos_weight.defined())
      positive = positive * in.broadcasting(options.pos_weight, "pos_weight");
    // With a beta of -1, softplus is the logarithm of the sigmoid. Neither term cancels the other.
    NDArray losses = weigh(negative, softplus(in.first)) - weigh(positive, softplus(in.first, -1));
    if (options.weight.defined()) losses = weigh(in.broadcasting(options.weight, "weight"), losses);
    return in.result(losses, options.reduction);
  });
}

NDArray kl_div(const NDArray& log_probs, const NDArray& target, const KlDivOptions& options) {
  return under_name("kl_div", [&] {
    const LossArrays in(log_probs, "log_probs");
    const NDArray given = in.of_same_shape(target, "target");
    // The logarithm of 0 is replaced, since it would make NaN of the difference or of a gradient.
    const NDArray logarithm = options.log_target ? where(equal(given, -HUGE_VAL), 0, given)
                                                 : log(where(equal(given, 0), 1, given));
    const NDArray losses = weigh(options.log_target ? exp(given) : given, logarithm - in.first);
    if (options.reduction != KlReduction::batchmean)
      return in.result(losses, static_cast<LossReduction>(options.reduction));
    const sized::Size items = losses.rank() == 0 ? 1 : sized::size(losses, 0);
    return in.result(sum(losses) / as_number(items, losses), LossReduction::none);
  });
}

NDArray l1_loss(const NDArray& x, const NDArray& target, const L1LossOptions& options) {
  return under_name("l1_loss", [&] {
    const LossArrays in(x, "x");
    return in.result(abs(in.first - in.of_same_shape(target, "target")), options.reduction);
  });
}

NDArray huber_loss(const NDArray& x, const NDArray& target, const HuberLossOptions& options) {
  return under_name("huber_loss", [&] {
    require(options.delta > 0, "delta must be positive, but is ", options.delta);
    const LossArrays in(x, "x");
    static const Formula& formula = find_formula("huber");
    const Elementwise huber(formula, {options.delta});
    return in.result(dispatch_one(huber, {in.first, in.of_same_shape(target, "target")}),
                     options.reduction);
  });
}

}  // namespace tenon
