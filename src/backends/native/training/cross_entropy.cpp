#include "backends/native/training/cross_entropy.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/native/simd/reals.hpp"
#include "core/parallel.hpp"
#include "ops/loss.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/training/cross_entropy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

template <class T>
HWY_INLINE T largest_of(const T* x, int64_t size) {
  VecOf<T> top = all<T>(-HUGE_VAL);
  for_vectors<T>(size, [&](int64_t i, int64_t count) HWY_ATTR {
    top = hn::Max(top, first_lanes(load(x + i, count), count, top));
  });
  return hn::ReduceMax(TagOf<T>(), top);
}

/// Sums in the lanes over short stretches only, since a vocabulary makes rows long.
template <class T, class Term>
HWY_INLINE double sum_of_terms(int64_t size, const Term& term) {
  constexpr int64_t stretch = 64 * lanes_of<T>;
  double total = 0;
  for (int64_t done = 0; done < size; done += stretch) {
    VecOf<T> part = all<T>(0);
    for_vectors<T>(std::min(stretch, size - done), [&](int64_t i, int64_t count) HWY_ATTR {
      part = part + first_lanes(term(done + i, count), count, all<T>(0));
    });
    total += hn::ReduceSum(TagOf<T>(), part);
  }
  return total;
}

template <class T>
HWY_INLINE VecOf<T> weights_at(const SmoothTarget<T>& target, int64_t i, int64_t count) {
  return target.weights == nullptr ? all<T>(1) : load(target.weights + i, count);
}

template <class T>
HWY_FLATTEN double row_loss(const T* x, SmoothTarget<T> target) {
  const double top = largest_of(x, target.classes);
  const double log_total =
      std::log(sum_of_terms<T>(target.classes, [&](int64_t i, int64_t count) HWY_ATTR {
        return math::exp_bounded(TagOf<T>(), load(x + i, count) - all<T>(top));
      }));
  const double own_loss =
      target.own == 0 ? 0 * log_total : target.own * (top - x[target.label] + log_total);
  if (target.spread == 0) return own_loss;
  const double gaps = sum_of_terms<T>(target.classes, [&](int64_t i, int64_t count) HWY_ATTR {
    return (all<T>(top) - load(x + i, count)) * weights_at(target, i, count);
  });
  return own_loss + target.spread * gaps + target.spread_total * log_total;
}

template <class T>
HWY_FLATTEN void row_gradient(const T* x, SmoothTarget<T> target, double dy, T* dx) {
  const VecOf<T> top = all<T>(largest_of(x, target.classes));
  const double total = sum_of_terms<T>(target.classes, [&](int64_t i, int64_t count) HWY_ATTR {
    const VecOf<T> exponential = math::exp_bounded(TagOf<T>(), load(x + i, count) - top);
    store(exponential, dx + i, count);
    return exponential;
  });
  const double share = (target.own + target.spread_total) / total;
  const double weight = target.weights == nullptr ? 1 : target.weights[target.label];
  const double at_label = dx[target.label] * share - target.spread * weight - target.own;
  for_vectors<T>(target.classes, [&](int64_t i, int64_t count) HWY_ATTR {
    const VecOf<T> spread = all<T>(target.spread) * weights_at(target, i, count);
    store(hn::MulSub(load(dx + i, count), all<T>(share), spread) * all<T>(dy), dx + i, count);
  });
  dx[target.label] = static_cast<T>(at_label * dy);
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

/// Logits as rows of classes, one per label. The logits are input `first`.
struct LogitRows {
  LogitRows(const CrossEntropyOptions& given, const Call& call, size_t first_input)
      : options(given),
        first(first_input),
        items(call.inputs[first + 1].size()),
        classes(call.inputs[first].size() / items) {}

  Kernel kernel(const Call& call) const {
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
template <class T>
class Targets {
 public:
  Targets(const LogitRows& rows, const Buffers& buffers)
      : rows_(rows), labels_(buffers.in<int64_t>(rows.first + 1)) {
    require_labels({labels_, static_cast<size_t>(rows.items)}, rows.classes,
                   rows.options.ignore_index);
    const T* weights = buffers.in<T>(rows.first + 2);
    const auto classes = static_cast<double>(rows.classes);
    const double spread = rows.options.label_smoothing / classes;
    const double total =
        weights == nullptr ? classes : std::accumulate(weights, weights + rows.classes, 0.0);
    common_ = {rows.classes, weights, spread, spread == 0 ? 0 : spread * total};
  }

  bool counts(int64_t item) const { return labels_[item] != rows_.options.ignore_index; }

  SmoothTarget<T> operator[](int64_t item) const {
    SmoothTarget<T> target = common_;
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

  const LogitRows& rows_;
  const int64_t* labels_;
  SmoothTarget<T> common_{};
};

int64_t grain_of(const LogitRows& rows) { return grain_for(4 * rows.classes + 64); }

template <class T>
Kernel prepare_entropy(const CrossEntropy& op, const Call& call) {
  const LogitRows rows(op.options, call, 0);
  Kernel kernel = rows.kernel(call);
  kernel.scratch_bytes = rows.items * sizeof(double);
  kernel.run = [rows](const Buffers& buffers) {
    const Targets<T> targets(rows, buffers);
    HWY_EXPORT_T(loops, row_loss<T>);
    const auto loss_of = HWY_DYNAMIC_POINTER_T(loops);
    auto* losses = static_cast<double*>(buffers.scratch);
    parallel_for(rows.items, grain_of(rows), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        losses[i] =
            targets.counts(i) ? loss_of(buffers.in<T>(0) + i * rows.classes, targets[i]) : 0;
      }
    });
    if (rows.options.reduction == LossReduction::none) {
      std::copy_n(losses, rows.items, buffers.out<T>());
    } else {
      const double total = std::accumulate(losses, losses + rows.items, 0.0);
      *buffers.out<T>() = static_cast<T>(total / targets.divisor());
    }
  };
  return kernel;
}

template <class T>
Kernel prepare_entropy_backward(const CrossEntropyBackward& op, const Call& call) {
  const LogitRows rows(op.options, call, 1);
  Kernel kernel = rows.kernel(call);
  kernel.outputs[0] = {kernel.inputs[1].desc, {1}};
  kernel.run = [rows](const Buffers& buffers) {
    const Targets<T> targets(rows, buffers);
    HWY_EXPORT_T(loops, row_gradient<T>);
    const auto gradient_of = HWY_DYNAMIC_POINTER_T(loops);
    const double divisor = targets.divisor();
    const int64_t dy_step = rows.options.reduction == LossReduction::none ? 1 : 0;
    parallel_for(rows.items, grain_of(rows), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        T* dx = buffers.out<T>() + i * rows.classes;
        const double dy = buffers.in<T>(0)[i * dy_step] / divisor;
        if (targets.counts(i))
          gradient_of(buffers.in<T>(1) + i * rows.classes, targets[i], dy, dx);
        else
          std::fill_n(dx, rows.classes, T{0});
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_cross_entropy(Registry& registry) {
  offer_for_reals<prepare_entropy<float>, prepare_entropy<double>>(registry);
  offer_for_reals<prepare_entropy_backward<float>, prepare_entropy_backward<double>>(registry);
}

}  // namespace tenon::native
#endif
