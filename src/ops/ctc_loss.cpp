#include "ops/ctc_loss.hpp"

#include <algorithm>
#include <cmath>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

double log_of_total(double a, double b, double c) {
  const double top = std::max({a, b, c});
  if (top == -HUGE_VAL) return a + b + c;
  return top + std::log(std::exp(a - top) + std::exp(b - top) + std::exp(c - top));
}

/// For each frame and state of an item, the log-probability of all ways to it from one end.
class Ways {
 public:
  /// Those from the first frame include the frame's own class; those from the last leave it out.
  Ways(const CtcItem& item, const CtcGeometry& g, const Values& log_probs, bool from_last)
      : item_(item), table_(item.frames * item.states()) {
    const auto emitted = [&](int64_t frame, int64_t state) {
      return log_probs[(frame * g.items + item.index) * g.classes + item.class_at(state)];
    };
    const int64_t step = from_last ? -1 : 1;
    for (int64_t i = 0; i < item.frames; ++i) {
      const int64_t frame = from_last ? item.frames - 1 - i : i;
      const auto before = [&](int64_t state) {
        if (state < 0 || state >= item.states()) return -HUGE_VAL;
        return at(frame - step, state) + (from_last ? emitted(frame - step, state) : 0);
      };
      for (int64_t state = 0; state < item.states(); ++state) {
        double& ways = table_[frame * item.states() + state];
        if (i == 0) {
          ways = (from_last ? item.states() - 1 - state : state) < 2 ? 0 : -HUGE_VAL;
        } else {
          const bool skips = item.skips_to(from_last ? state + 2 : state);
          ways = log_of_total(before(state), before(state - step),
                              skips ? before(state - 2 * step) : -HUGE_VAL);
        }
        if (!from_last) ways += emitted(frame, state);
      }
    }
  }

  double at(int64_t frame, int64_t state) const { return table_[frame * item_.states() + state]; }

  /// Of the ways from the first frame.
  double loss() const {
    if (item_.length > item_.frames) return HUGE_VAL;
    if (item_.frames == 0) return 0;
    const int64_t last = item_.states() - 1;
    return -log_of_total(at(item_.frames - 1, last),
                         last > 0 ? at(item_.frames - 1, last - 1) : -HUGE_VAL, -HUGE_VAL);
  }

 private:
  const CtcItem& item_;
  std::vector<double> table_;
};

CtcBatch ctc_batch_of(const CtcGeometry& g, const CtcLossOptions& options, Inputs in) {
  return {g, options, in[1].as<int64_t>(), in[2].as<int64_t>(), in[3].as<int64_t>()};
}

}  // namespace

CtcGeometry::CtcGeometry(const Shape& log_probs, const Shape& targets)
    : frames(log_probs[0]),
      items(log_probs.size() == 3 ? log_probs[1] : 1),
      classes(log_probs.back()),
      labels(targets.back()),
      is_padded(targets.size() == 2 || log_probs.size() == 2) {}

CtcBatch::CtcBatch(const CtcGeometry& g, const CtcLossOptions& options, const int64_t* targets,
                   const int64_t* input_lengths, const int64_t* target_lengths)
    : g_(g),
      options_(options),
      targets_(targets),
      input_lengths_(input_lengths),
      target_lengths_(target_lengths) {
  int64_t total = 0;
  for (int64_t i = 0; i < g.items; ++i) {
    require(input_lengths[i] >= 0 && input_lengths[i] <= g.frames, "input length ",
            input_lengths[i], " of item ", i, " is out of range for ", g.frames, " frames");
    require(target_lengths[i] >= 0 && target_lengths[i] <= g.labels, "target length ",
            target_lengths[i], " of item ", i, " is out of range for ", g.labels, " labels");
    total += target_lengths[i];
  }
  require(g.is_padded || total == g.labels, "the target lengths add up to ", total,
          ", but the joined targets have ", g.labels, " labels");
  for_each({0, g.items}, [&](const CtcItem& item) {
    for (int64_t i = 0; i < item.length; ++i) {
      const int64_t label = item.labels[i];
      require(label >= 0 && label < g.classes, "label ", label, " at position ", i, " of item ",
              item.index, " is out of range for ", g.classes, " classes");
      require(label != item.blank, "label ", label, " at position ", i, " of item ", item.index,
              " is the blank");
    }
  });
}

void CtcBatch::for_each(Share items, FunctionRef<void(const CtcItem&)> visit) const {
  const int64_t* labels = targets_;
  for (int64_t i = 0; i < items.end; ++i) {
    const int64_t length = target_lengths_[i];
    const double share = options_.reduction == LossReduction::mean
                             ? 1 / static_cast<double>(g_.items * std::max<int64_t>(length, 1))
                             : 1;
    if (i >= items.begin) visit({i, input_lengths_[i], labels, length, options_.blank, share});
    labels += g_.is_padded ? g_.labels : length;
  }
}

Descs CtcLoss::infer(DescSpan in) const {
  const Desc& log_probs = in[0];
  require_floating(log_probs, "log_probs");
  require_rank(log_probs, "log_probs", 2, 3);
  require_rank(in[1], "targets", 1, log_probs.rank() - 1);
  const CtcGeometry g(log_probs.shape, in[1].shape);
  const Shape items = log_probs.shape.slice(1, log_probs.rank() - 1);
  for (size_t i = 1; i < 4; ++i) require_index_dtype(in[i], names.inputs[i]);
  if (in[1].rank() == 2) require_shape(in[1], "targets", {g.items, g.labels});
  for (size_t i = 2; i < 4; ++i) {
    if (!items.empty() || in[i].shape != Shape{1}) require_shape(in[i], names.inputs[i], items);
  }
  require(options.blank >= 0 && options.blank < g.classes, "blank ", options.blank,
          " is out of range for ", g.classes, " classes");
  return {reduced(items, log_probs.dtype, options.reduction)};
}

void CtcLoss::reference(Inputs in, Outputs out) const {
  const CtcGeometry g(in[0].shape, in[1].shape);
  ctc_batch_of(g, options, in).for_each({0, g.items}, [&](const CtcItem& item) {
    const double loss = Ways(item, g, in[0], false).loss();
    if (loss == HUGE_VAL && options.zero_infinity) return;
    out[0][options.reduction == LossReduction::none ? item.index : 0] += item.share * loss;
  });
  if (g.items == 0 && options.reduction == LossReduction::mean) out[0][0] = NAN;
}

Arrays CtcLoss::gradient(const GradientArgs& args) const {
  const Arrays& in = args.inputs;
  return {apply(CtcLossBackward{options}, {args.output_gradients[0], in[0], in[1], in[2], in[3]})};
}

Descs CtcLossBackward::infer(DescSpan in) const {
  require_gradient_of(CtcLoss{options}.infer(in.subspan(1))[0], in[0]);
  return {Desc(in[1].shape, in[1].dtype)};
}

void CtcLossBackward::reference(Inputs in, Outputs out) const {
  const CtcGeometry g(in[1].shape, in[2].shape);
  ctc_batch_of(g, options, in.subspan(1)).for_each({0, g.items}, [&](const CtcItem& item) {
    const Ways before(item, g, in[1], false);
    const Ways after(item, g, in[1], true);
    const double loss = before.loss();
    if (loss == HUGE_VAL && options.zero_infinity) return;
    const double dy = item.share * in[0][options.reduction == LossReduction::none ? item.index : 0];
    for (int64_t frame = 0; frame < item.frames; ++frame) {
      double* const row = &out[0][(frame * g.items + item.index) * g.classes];
      if (!std::isfinite(loss)) std::fill_n(row, g.classes, NAN);
      for (int64_t state = 0; state < item.states(); ++state) {
        row[item.class_at(state)] -=
            dy * std::exp(before.at(frame, state) + after.at(frame, state) + loss);
      }
    }
  });
}

NDArray ctc_loss(const NDArray& log_probs, const NDArray& targets, const NDArray& input_lengths,
                 const NDArray& target_lengths, const CtcLossOptions& options, const Output& out) {
  return apply(CtcLoss{options}, {log_probs, targets, input_lengths, target_lengths}, out);
}

}  // namespace tenon
