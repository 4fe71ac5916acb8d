#include "ops/sample.hpp"

#include <algorithm>
#include <cmath>

#include "backends/native/simd/reals.hpp"
#include "backends/native/team/team.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/decoding/sample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// NaN if one of them is.
template <class T>
HWY_FLATTEN double largest_logit(const T* logits, int64_t size) {
  const VecOf<T> lowest = all<T>(-INFINITY);
  VecOf<T> top = lowest;
  auto has_nan = hn::MaskFalse(TagOf<T>());
  for_vectors<T>(size, [&](int64_t at, auto block) HWY_ATTR {
    const VecOf<T> x = first_lanes(block.load(logits + at), block, lowest);
    top = hn::Max(top, x);
    has_nan = hn::Or(has_nan, hn::IsNaN(x));
  });
  return hn::AllFalse(TagOf<T>(), has_nan) ? hn::ReduceMax(TagOf<T>(), top) : NAN;
}

/// Writes each logit's weight, and gives their sum.
template <class T>
HWY_FLATTEN double weigh_logits(const T* logits, int64_t size, double top, double temperature,
                                double* weights) {
  LaneSums<double> sums;
  for_vectors<double>(size, [&](int64_t at, auto block) HWY_ATTR {
    const auto below = (block.load(logits + at) - all<double>(top)) / all<double>(temperature);
    const auto weight = block.inside(math::exp_bounded(block.tag, block.inside(below)));
    block.store(weight, weights + at);
    sums.add(0, weight);
  });
  return sums.total();
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

/// Draws from one row, with room for a weight and a position for each logit.
template <class T>
struct RowSampler {
  int64_t draw(double fraction) {
    if (options.temperature == 0) return std::find(logits, logits + size, top) - logits;
    total = weigh(logits, size, top, options.temperature, weights);
    const bool keeps_few = options.top_k > 0 && options.top_k < size;
    // Those below this weight together have less than top_p leaves out.
    const double negligible = keeps_few ? 0 : (1 - options.top_p) * total / size;
    end = kept;
    for (int64_t i = 0; i < size; ++i) {
      *end = i;
      end += weights[i] > negligible / 2 ? 1 : 0;
    }
    if (keeps_few) keep_largest(std::min<int64_t>(options.top_k, end - kept));
    if (options.top_p < 1) keep_share(options.top_p * total);
    if (keeps_few || options.top_p < 1) std::sort(kept, end);
    double passed = 0;
    for (const int64_t* at = kept; at != end; ++at) {
      passed += weights[*at];
      if (passed > fraction * total) return *at;
    }
    return end[-1];
  }

  auto larger_first() const {
    return [this](int64_t a, int64_t b) {
      return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
    };
  }

  void keep_largest(int64_t count) {
    std::partial_sort(kept, kept + count, end, larger_first());
    end = kept + count;
    total = 0;
    for (const int64_t* at = kept; at != end; ++at) total += weights[*at];
  }

  /// Sorts only as far as it needs.
  void keep_share(double enough) {
    int64_t* at = kept;
    total = 0;
    for (int64_t* sorted = kept; at != end && total < enough; total += weights[*at++]) {
      if (at != sorted) continue;
      sorted += std::min<int64_t>(end - at, 3 * (at - kept) + 64);
      std::nth_element(at, sorted, end, larger_first());
      std::sort(at, sorted, larger_first());
    }
    end = at;
  }

  const SampleOptions& options;
  double (*weigh)(const T*, int64_t, double, double, double*);
  const T* logits;
  int64_t size;
  T top;
  double* weights;
  int64_t* kept;
  int64_t* end = nullptr;
  double total = 0;
};

template <class T>
Kernel prepare_sample(const SampleLogits& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("sample_rows");
  const int64_t size = call.inputs[0].shape.back();
  const int64_t rows = call.outputs[0].size();
  const int threads = std::min<int64_t>(threads_for(call, per_element * rows * size), rows);
  const int64_t room = op.options.temperature == 0 ? 0 : size;
  kernel.scratch_bytes = (rows + 2 * threads * room) * sizeof(double);
  HWY_EXPORT_T(largest, largest_logit<T>);
  HWY_EXPORT_T(weighers, weigh_logits<T>);
  kernel.run = [=, top_of = HWY_DYNAMIC_POINTER_T(largest),
                weigh = HWY_DYNAMIC_POINTER_T(weighers)](const Buffers& buffers) {
    const T* const logits = buffers.in<T>(0);
    auto* const tops = static_cast<double*>(buffers.scratch);
    for (int64_t row = 0; row < rows; ++row)
      SampleLogits::require_choice(tops[row] = top_of(logits + row * size, size), row);
    const int64_t draw = *buffers.in<int64_t>(1);
    share_out(threads, rows, [&](int thread, Share own) {
      double* const weights = tops + rows + 2 * thread * room;
      for (int64_t row = own.begin; row < own.end; ++row) {
        RowSampler<T> sampler{op.options,
                              weigh,
                              logits + row * size,
                              size,
                              static_cast<T>(tops[row]),
                              weights,
                              reinterpret_cast<int64_t*>(weights + room)};
        buffers.out<int64_t>()[row] = sampler.draw(SampleLogits::fraction_for(draw, row));
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_sample(Registry& registry) {
  offer_for_reals<prepare_sample<float>, prepare_sample<double>>(registry);
}

}  // namespace tenon::native
#endif
