#include "backends/native/training/cross_entropy.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.hpp"
#include "ops/loss.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/training/cross_entropy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

HWY_INLINE float largest_of(const float* x, int64_t size) {
  V top = all(-HUGE_VAL);
  for_vectors(size, [&](int64_t i, int64_t count) HWY_ATTR {
    top = hn::Max(top, first_lanes(load(x + i, count), count, top));
  });
  return hn::ReduceMax(d, top);
}

/// Sums in f32 over short stretches only, since a vocabulary makes rows long.
template <class Term>
HWY_INLINE double sum_of(int64_t size, const Term& term) {
  constexpr int64_t stretch = 64 * lanes;
  double total = 0;
  for (int64_t done = 0; done < size; done += stretch) {
    V part = all(0);
    for_vectors(std::min(stretch, size - done), [&](int64_t i, int64_t count) HWY_ATTR {
      part = part + first_lanes(term(done + i, count), count, all(0));
    });
    total += hn::ReduceSum(d, part);
  }
  return total;
}

HWY_INLINE V weights_at(const SmoothTarget& target, int64_t i, int64_t count) {
  return target.weights == nullptr ? all(1) : load(target.weights + i, count);
}

HWY_FLATTEN double row_loss(const float* x, SmoothTarget target) {
  const double top = largest_of(x, target.classes);
  const double log_total = std::log(sum_of(target.classes, [&](int64_t i, int64_t count) HWY_ATTR {
    return math::exp_bounded(d, load(x + i, count) - all(top));
  }));
  const double own_loss =
      target.own == 0 ? 0 * log_total : target.own * (top - x[target.label] + log_total);
  if (target.spread == 0) return own_loss;
  const double gaps = sum_of(target.classes, [&](int64_t i, int64_t count) HWY_ATTR {
    return (all(top) - load(x + i, count)) * weights_at(target, i, count);
  });
  return own_loss + target.spread * gaps + target.spread_total * log_total;
}

HWY_FLATTEN void row_gradient(const float* x, SmoothTarget target, double dy, float* dx) {
  const V top = all(largest_of(x, target.classes));
  const double total = sum_of(target.classes, [&](int64_t i, int64_t count) HWY_ATTR {
    const V exponential = math::exp_bounded(d, load(x + i, count) - top);
    store(exponential, dx + i, count);
    return exponential;
  });
  const double share = (target.own + target.spread_total) / total;
  const double weight = target.weights == nullptr ? 1 : target.weights[target.label];
  const double at_label = dx[target.label] * share - target.spread * weight - target.own;
  for_vectors(target.classes, [&](int64_t i, int64_t count) HWY_ATTR {
    const V spread = all(target.spread) * weights_at(target, i, count);
    store(hn::MulSub(load(dx + i, count), all(share), spread) * all(dy), dx + i, count);
  });
  dx[target.label] = static_cast<float>(at_label * dy);
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(row_loss);
HWY_EXPORT(row_gradient);

/// Logits as rows of classes, one per label. The logits are input `first`.
struct Rows {
  Rows(const CrossEntropyOptions& given, const Call& call, size_t first_input)
      : options(given),
        first(first_input),
        items(call.inputs[first + 1].size()),
        classes(call.inputs[first].size() / items) {}

  Kernel kernel(const Call& call) const {
    call.require_floats();
    Kernel result = call.row_major_kernel("vector_rows");
    Desc& logits = result.inputs[first].desc;
    if (logits.rank() > 2) logits.layout = Layout::channels_last(logits.shape);
    result.inputs[first + 1].desc.dtype = DType::i64;
    return result;
  }

  CrossEntropyOptions options;
  size_t first;
  int64_t items;
  int64_t classes;
};

/// The labels of one run, checked.
class Targets {
 public:
  Targets(const Rows& rows, const Buffers& buffers)
      : rows_(rows), labels_(buffers.in<int64_t>(rows.first + 1)) {
    require_labels({labels_, static_cast<size_t>(rows.items)}, rows.classes,
                   rows.options.ignore_index);
    const float* weights = buffers.in(rows.first + 2);
    const auto classes = static_cast<double>(rows.classes);
    const double spread = rows.options.label_smoothing / classes;
    const double total =
        weights == nullptr ? classes : std::accumulate(weights, weights + rows.classes, 0.0);
    common_ = {rows.classes, weights, spread, spread == 0 ? 0 : spread * total};
  }

  bool counts(int64_t item) const { return labels_[item] != rows_.options.ignore_index; }

  SmoothTarget operator[](int64_t item) const {
    SmoothTarget target = common_;
    target.label = labels_[item];
    target.own = (1 - rows_.options.label_smoothing) * weight(item);
    return target;
  }

  double divisor() const {
    if (rows_.options.reduction != LossReduction::mean) return 1;
    double total = 0;
    for (int64_t item = 0; item < rows_.items; ++item) total += counts(item) ? weight(item) : 0;
    return total;
  }

 private:
  double weight(int64_t item) const {
    return common_.weights == nullptr ? 1 : common_.weights[labels_[item]];
  }

  const Rows& rows_;
  const int64_t* labels_;
  SmoothTarget common_{};
};

int64_t grain_of(const Rows& rows) { return grain_for(4 * rows.classes + 64); }

Kernel prepare_loss(const CrossEntropy& op, const Call& call) {
  const Rows rows(op.options, call, 0);
  Kernel kernel = rows.kernel(call);
  kernel.scratch_bytes = rows.items * sizeof(double);
  kernel.run = [rows](const Buffers& buffers) {
    const Targets targets(rows, buffers);
    const auto loss_of = HWY_DYNAMIC_POINTER(row_loss);
    auto* losses = static_cast<double*>(buffers.scratch);
    parallel_for(rows.items, grain_of(rows), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        losses[i] = targets.counts(i) ? loss_of(buffers.in(0) + i * rows.classes, targets[i]) : 0;
      }
    });
    if (rows.options.reduction == LossReduction::none) {
      std::copy_n(losses, rows.items, buffers.out());
    } else {
      const double total = std::accumulate(losses, losses + rows.items, 0.0);
      *buffers.out() = static_cast<float>(total / targets.divisor());
    }
  };
  return kernel;
}

Kernel prepare_backward(const CrossEntropyBackward& op, const Call& call) {
  const Rows rows(op.options, call, 1);
  Kernel kernel = rows.kernel(call);
  kernel.outputs[0] = {kernel.inputs[1].desc, {1}};
  kernel.run = [rows](const Buffers& buffers) {
    const Targets targets(rows, buffers);
    const auto gradient_of = HWY_DYNAMIC_POINTER(row_gradient);
    const double divisor = targets.divisor();
    const int64_t dy_step = rows.options.reduction == LossReduction::none ? 1 : 0;
    parallel_for(rows.items, grain_of(rows), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float* dx = buffers.out() + i * rows.classes;
        const double dy = buffers.in(0)[i * dy_step] / divisor;
        if (targets.counts(i))
          gradient_of(buffers.in(1) + i * rows.classes, targets[i], dy, dx);
        else
          std::fill_n(dx, rows.classes, 0.0F);
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_cross_entropy(Registry& registry) {
  registry.implement<CrossEntropy>(Backend::native, prepare_loss);
  registry.implement<CrossEntropyBackward>(Backend::native, prepare_backward);
}

}  // namespace tenon::native
#endif
