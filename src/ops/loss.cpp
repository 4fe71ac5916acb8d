#include "ops/loss.hpp"

#include <algorithm>
#include <cmath>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {
namespace {

/// Logits, labels and class weights, as the definition reads them.
class Classification {
 public:
  Classification(Inputs in, const CrossEntropyOptions& options)
      : logits_(in[0]),
        labels_(in[1]),
        weights_(in[2]),
        options_(options),
        split_(split_at(logits_.shape, class_axis(logits_.shape))) {
    require_labels({labels_.as<int64_t>(), static_cast<size_t>(items())}, classes(),
                   options.ignore_index);
  }

  int64_t items() const { return labels_.size; }
  int64_t classes() const { return split_.size; }
  bool counts(int64_t item) const { return labels_.integer(item) != options_.ignore_index; }

  int64_t position(int64_t item, int64_t c) const {
    return (item / split_.inner * classes() + c) * split_.inner + item % split_.inner;
  }

  std::vector<double> log_softmax(int64_t item) const {
    std::vector<double> row(classes());
    for (int64_t c = 0; c < classes(); ++c) row[c] = logits_[position(item, c)];
    const double largest = std::ranges::max(row);
    double total = 0;
    for (const double logit : row) total += std::exp(logit - largest);
    for (double& logit : row) logit = logit - largest - std::log(total);
    return row;
  }

  /// How much the item's loss counts the log-probability of class `c`.
  double target(int64_t item, int64_t c) const {
    const double smoothing = options_.label_smoothing;
    const double own = c == labels_.integer(item) ? 1 - smoothing : 0;
    return weight(c) * (own + smoothing / static_cast<double>(classes()));
  }

  /// Without smoothing only the label's class takes part, so others may be masked by -inf.
  bool takes_part(int64_t item, int64_t c) const {
    return options_.label_smoothing > 0 || c == labels_.integer(item);
  }

  double divisor() const {
    if (options_.reduction != LossReduction::mean) return 1;
    double total = 0;
    for (int64_t i = 0; i < items(); ++i) total += counts(i) ? weight(labels_.integer(i)) : 0;
    return total;
  }

 private:
  double weight(int64_t c) const { return weights_ ? weights_[c] : 1; }

  const Values& logits_;
  const Values& labels_;
  const Values& weights_;
  CrossEntropyOptions options_;
  AxisSplit split_;
};

double largest_weight(const Values& weights) { return weights ? largest_magnitude(weights) : 1; }

}  // namespace

Desc reduced(const Shape& items, DType dtype, LossReduction reduction) {
  return {reduction == LossReduction::none ? items : Shape{}, dtype};
}

void require_gradient_of(const Desc& loss, const Desc& dy) {
  require_dtype(dy, "dy", loss.dtype);
  require_shape(dy, "dy", loss.shape);
}

Shape labelled_items(DescSpan in, std::string_view role) {
  const Desc& scores = in[0];
  require_floating(scores, role);
  require(scores.rank() > 0, role, " need an axis of classes, but have shape ", scores.shape);
  const size_t axis = class_axis(scores.shape);
  Shape items = scores.shape.slice(0, axis).joined(scores.shape.slice(axis + 1));
  require_index_dtype(in[1], "labels");
  require(in[1].shape == items, role, " ", scores.shape, " need labels of shape ", items,
          ", but they have ", in[1].shape);
  require_same_dtype(in[2], "class_weights", scores, role);
  require_shape(in[2], "class_weights", {scores.shape[axis]});
  return items;
}

void require_labels(std::span<const int64_t> labels, int64_t classes, int64_t ignore_index) {
  for (size_t i = 0; i < labels.size(); ++i) {
    const int64_t label = labels[i];
    require((label >= 0 && label < classes) || label == ignore_index, "label ", label,
            " at position ", i, " is out of range for ", classes, " classes");
  }
}

Descs CrossEntropy::infer(DescSpan in) const {
  require(options.label_smoothing >= 0 && options.label_smoothing <= 1,
          "label_smoothing must be in [0, 1], but is ", options.label_smoothing);
  return {reduced(labelled_items(in, "logits"), in[0].dtype, options.reduction)};
}

void CrossEntropy::reference(Inputs in, Outputs out) const {
  const Classification problem(in, options);
  const bool reduces = options.reduction != LossReduction::none;
  for (int64_t item = 0; item < problem.items(); ++item) {
    if (!problem.counts(item)) continue;
    const std::vector<double> row = problem.log_softmax(item);
    for (int64_t c = 0; c < problem.classes(); ++c) {
      if (problem.takes_part(item, c))
        out[0][reduces ? 0 : item] -= problem.target(item, c) * row[c];
    }
  }
  if (reduces) out[0][0] /= problem.divisor();
}

Arrays CrossEntropy::gradient(const GradientArgs& args) const {
  require<Unsupported>(!args.wanted[2], "class_weights have no gradient; detach them");
  const Arrays& in = args.inputs;
  return {cross_entropy_backward(args.output_gradients[0], in[0], in[1], in[2], options)};
}

Rounding CrossEntropy::rounding(Inputs in) const {
  const int64_t classes = in[0].shape[class_axis(in[0].shape)];
  const int64_t summed = options.reduction == LossReduction::sum ? in[1].size : 1;
  return {static_cast<double>(classes), largest_weight(in[2]) * static_cast<double>(summed)};
}

Descs CrossEntropyBackward::infer(DescSpan in) const {
  require_gradient_of(CrossEntropy{options}.infer(in.subspan(1))[0], in[0]);
  return {Desc(in[1].shape, in[1].dtype)};
}

void CrossEntropyBackward::reference(Inputs in, Outputs out) const {
  const Classification problem(in.subspan(1), options);
  const double divisor = problem.divisor();
  for (int64_t item = 0; item < problem.items(); ++item) {
    if (!problem.counts(item)) continue;
    const double dy = in[0][options.reduction == LossReduction::none ? item : 0] / divisor;
    const std::vector<double> row = problem.log_softmax(item);
    double total = 0;
    for (int64_t c = 0; c < problem.classes(); ++c) total += problem.target(item, c);
    for (int64_t c = 0; c < problem.classes(); ++c) {
      out[0][problem.position(item, c)] = dy * (std::exp(row[c]) * total - problem.target(item, c));
    }
  }
}

Rounding CrossEntropyBackward::rounding(Inputs in) const {
  const Classification problem(in.subspan(1), options);
  const double scale = largest_magnitude(in[0]) * largest_weight(in[3]) / problem.divisor();
  return {static_cast<double>(problem.classes()), std::isfinite(scale) ? std::abs(scale) : 0};
}

Descs MseLoss::infer(DescSpan in) const {
  require_floating(in[0], "x");
  require_same_dtype(in[1], "target", in[0], "x");
  require_shape(in[1], "target", in[0].shape);
  return {reduced(in[0].shape, in[0].dtype, reduction)};
}

void MseLoss::reference(Inputs in, Outputs out) const {
  for (int64_t i = 0; i < in[0].size; ++i) {
    const double difference = in[0][i] - in[1][i];
    out[0][reduction == LossReduction::none ? i : 0] += difference * difference;
  }
  if (reduction == LossReduction::mean) out[0][0] /= static_cast<double>(in[0].size);
}

Arrays MseLoss::gradient(const GradientArgs& args) const {
  const NDArray dx =
      mse_loss_backward(args.output_gradients[0], args.inputs[0], args.inputs[1], {reduction});
  return {dx, args.wanted[1] ? negative(dx) : NDArray()};
}

Descs MseLossBackward::infer(DescSpan in) const {
  require_gradient_of(MseLoss{reduction}.infer(in.subspan(1))[0], in[0]);
  return {Desc(in[1].shape, in[1].dtype)};
}

void MseLossBackward::reference(Inputs in, Outputs out) const {
  for (int64_t i = 0; i < in[1].size; ++i) {
    const double dy = in[0][reduction == LossReduction::none ? i : 0];
    out[0][i] = (in[1][i] - in[2][i]) * dy * factor(in[1].size);
  }
}

Descs SquaredNorm::infer(DescSpan in) const {
  require_floating(in[0], "x");
  return {Desc(Shape{}, DType::f64)};
}

void SquaredNorm::reference(Inputs in, Outputs out) const {
  for (int64_t i = 0; i < in[0].size; ++i) out[0][0] += in[0][i] * in[0][i];
}

NDArray cross_entropy_backward(const NDArray& dy, const NDArray& logits, const NDArray& labels,
                               const NDArray& class_weights, const CrossEntropyOptions& options,
                               const Output& out) {
  return apply(CrossEntropyBackward{options}, {dy, logits, labels, class_weights}, out);
}

NDArray mse_loss(const NDArray& x, const NDArray& target, const MseLossOptions& options,
                 const Output& out) {
  return apply(MseLoss{options.reduction}, {x, target}, out);
}

NDArray mse_loss_backward(const NDArray& dy, const NDArray& x, const NDArray& target,
                          const MseLossOptions& options, const Output& out) {
  return apply(MseLossBackward{options.reduction}, {dy, x, target}, out);
}

}  // namespace tenon
