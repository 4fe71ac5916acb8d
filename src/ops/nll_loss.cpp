#include "ops/nll_loss.hpp"

#include "core/function_ref.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

/// Calls `visit(item, position, weight)` for each label that counts, with its position among the
/// log-probabilities. Gives what the reduction divides by.
double for_each_label(const NllLossOptions& options, Inputs in, const Shape& shape,
                      FunctionRef<void(int64_t, int64_t, double)> visit) {
  const Values& labels = in[1];
  const AxisSplit split = split_at(shape, class_axis(shape));
  require_labels({labels.as<int64_t>(), static_cast<size_t>(labels.size)}, split.size,
                 options.ignore_index);
  double total = 0;
  for (int64_t item = 0; item < labels.size; ++item) {
    const int64_t label = labels.integer(item);
    if (label == options.ignore_index) continue;
    const double weight = in[2] ? in[2][label] : 1;
    visit(item, (item / split.inner * split.size + label) * split.inner + item % split.inner,
          weight);
    total += weight;
  }
  return options.reduction == LossReduction::mean ? total : 1;
}

}  // namespace

Descs NllLoss::infer(DescSpan in) const {
  return {reduced(labelled_items(in, "log_probs"), in[0].dtype, options.reduction)};
}

void NllLoss::reference(Inputs in, Outputs out) const {
  const bool reduces = options.reduction != LossReduction::none;
  const double divisor =
      for_each_label(options, in, in[0].shape, [&](int64_t item, int64_t position, double weight) {
        out[0][reduces ? 0 : item] -= weight * in[0][position];
      });
  if (reduces) out[0][0] /= divisor;
}

Arrays NllLoss::gradient(const GradientArgs& args) const {
  require<Unsupported>(!args.wanted[2], "class_weights have no gradient; detach them");
  const Shape& shape = args.input_descs[0].shape;
  return {apply(NllLossBackward{options, shape[class_axis(shape)]},
                {args.output_gradients[0], args.inputs[1], args.inputs[2]})};
}

Descs NllLossBackward::infer(DescSpan in) const {
  require(classes >= 0, "classes must be 0 or more, but is ", classes);
  require_floating(in[0], "dy");
  const Shape& items = in[1].shape;
  const size_t axis = items.empty() ? 0 : 1;
  const Desc scores(items.slice(0, axis).joined({classes}).joined(items.slice(axis)), in[0].dtype);
  require_gradient_of(NllLoss{options}.infer(Descs{scores, in[1], in[2]})[0], in[0]);
  return {scores};
}

void NllLossBackward::reference(Inputs in, Outputs out) const {
  const double divisor = for_each_label(options, in, out[0].shape, [](int64_t, int64_t, double) {});
  for_each_label(options, in, out[0].shape, [&](int64_t item, int64_t position, double weight) {
    out[0][position] =
        -weight * in[0][options.reduction == LossReduction::none ? item : 0] / divisor;
  });
}

NDArray nll_loss(const NDArray& log_probs, const NDArray& labels, const NllLossOptions& options,
                 const Output& out) {
  return nll_loss(log_probs, labels, NDArray(), options, out);
}

NDArray nll_loss(const NDArray& log_probs, const NDArray& labels, const NDArray& class_weights,
                 const NllLossOptions& options, const Output& out) {
  return apply(NllLoss{options}, {log_probs, labels, class_weights}, out);
}

}  // namespace tenon
