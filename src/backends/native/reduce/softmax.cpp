#include "ops/softmax.hpp"

#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/reduce/softmax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include <hwy/contrib/math/math-inl.h>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

// The formulas are written once, over either kind of slices. A `body(at, column, count)` handles
// the `count` elements from position `at` on, whose statistics are at `column`.

/// One slice of consecutive elements.
template <class T>
struct SoftmaxRow {
  struct Statistic {
    HWY_INLINE VecOf<T> operator[](int64_t /*column*/) const { return value; }
    VecOf<T> value;
  };

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for_vectors<T>(size, [&](int64_t i, int64_t count) HWY_ATTR { body(first + i, 0, count); });
  }

  HWY_INLINE void largest(const T* x, Statistic& result) const {
    x += first;
    VecOf<T> even = all<T>(-HUGE_VAL);
    VecOf<T> odd = even;
    int64_t done = 0;
    for (; done + 2 * lanes_of<T> <= size; done += 2 * lanes_of<T>) {
      even = hn::Max(even, load(x + done, lanes_of<T>));
      odd = hn::Max(odd, load(x + done + lanes_of<T>, lanes_of<T>));
    }
    for_vectors<T>(size - done, [&](int64_t i, int64_t count) HWY_ATTR {
      even = hn::Max(even, first_lanes(load(x + done + i, count), count, even));
    });
    result.value = hn::MaxOfLanes(TagOf<T>(), hn::Max(even, odd));
  }

  /// result = finish(the sum of what `body` returns, column)
  template <class Body, class Finish>
  HWY_INLINE void sum(Statistic& result, const Body& body, const Finish& finish) const {
    constexpr int64_t block = 128 * lanes_of<T>;
    VecOf<T> part;
    double earlier = 0;
    for (int64_t done = 0;; done += block) {
      part = all<T>(0);
      for_vectors<T>(std::min(block, size - done), [&](int64_t i, int64_t count) HWY_ATTR {
        part = part + first_lanes(body(first + done + i, 0, count), count, all<T>(0));
      });
      if (done + block >= size) break;
      earlier += hn::ReduceSum(TagOf<T>(), part);
    }
    result.value = finish(hn::SumOfLanes(TagOf<T>(), part) + all<T>(earlier), 0);
  }

  int64_t first;
  int64_t size;
};

/// `width` neighbouring slices, whose elements lie `step` apart.
template <class T>
struct SoftmaxColumns {
  static constexpr int64_t most = 1024;

  struct Statistic {
    HWY_INLINE VecOf<T> operator[](int64_t column) const {
      return hn::LoadU(TagOf<T>(), values + column);
    }
    HWY_INLINE void set(int64_t column, VecOf<T> value) {
      hn::StoreU(value, TagOf<T>(), values + column);
    }
    alignas(64) T values[most];
  };

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for (int64_t row = 0; row < size; ++row) {
      for_vectors<T>(width, [&](int64_t i, int64_t count)
                                HWY_ATTR { body(first + row * step + i, i, count); });
    }
  }

  HWY_INLINE void largest(const T* x, Statistic& result) const {
    for (int64_t i = 0; i < width; i += lanes_of<T>) result.set(i, all<T>(-HUGE_VAL));
    each([&](int64_t at, int64_t column, int64_t count)
             HWY_ATTR { result.set(column, hn::Max(result[column], load(x + at, count))); });
  }

  template <class Body, class Finish>
  HWY_INLINE void sum(Statistic& result, const Body& body, const Finish& finish) const {
    // Short blocks, and their totals in f64: the error does not grow with the length.
    constexpr int64_t block = 512;
    double totals[most];
    for (int64_t done = 0; done < size; done += block) {
      for (int64_t i = 0; i < width; i += lanes_of<T>) result.set(i, all<T>(0));
      const SoftmaxColumns rows{first + done * step, std::min(block, size - done), step, width};
      rows.each([&](int64_t at, int64_t column, int64_t count)
                    HWY_ATTR { result.set(column, result[column] + body(at, column, count)); });
      for (int64_t i = 0; size > block && i < width; ++i)
        totals[i] = (done > 0 ? totals[i] : 0) + result.values[i];
    }
    if (size > block) std::copy_n(totals, width, result.values);
    for (int64_t i = 0; i < width; i += lanes_of<T>) result.set(i, finish(result[i], i));
  }

  int64_t first;
  int64_t size;
  int64_t step;
  int64_t width;
};

// Whether the maximum keeps a NaN does not matter: the sum does, and spreads it over the slice.
template <bool Logarithm, class T, class Slices>
HWY_INLINE void softmax_forward(const Slices slices, const T* x, T* y) {
  typename Slices::Statistic top;
  typename Slices::Statistic norm;
  slices.largest(x, top);
  const auto exponential = [&](int64_t at, int64_t column, int64_t count) HWY_ATTR {
    const VecOf<T> shifted = load(x + at, count) - top[column];
    const VecOf<T> value = math::exp_bounded(TagOf<T>(), shifted);
    if constexpr (!Logarithm) store(value, y + at, count);
    return Logarithm ? hn::IfThenZeroElse(shifted == all<T>(0), value) : value;
  };
  if constexpr (Logarithm) {
    // The largest element's term of 1 is kept apart, since it would round a small rest away.
    typename Slices::Statistic ties;
    const auto is_top = [&](int64_t at, int64_t column, int64_t count) HWY_ATTR {
      return hn::IfThenElseZero(load(x + at, count) == top[column], all<T>(1));
    };
    slices.sum(ties, is_top, [](VecOf<T> ones, int64_t) HWY_ATTR { return ones - all<T>(1); });
    slices.sum(norm, exponential, [&](VecOf<T> rest, int64_t column) HWY_ATTR {
      return hn::IfThenElse(hn::IsNaN(rest), rest, hn::Log1p(TagOf<T>(), ties[column] + rest));
    });
  } else {
    slices.sum(norm, exponential,
               [](VecOf<T> total, int64_t) HWY_ATTR { return all<T>(1) / total; });
  }
  slices.each([&](int64_t at, int64_t column, int64_t count) HWY_ATTR {
    if constexpr (Logarithm)
      store(load(x + at, count) - top[column] - norm[column], y + at, count);
    else
      store(load(y + at, count) * norm[column], y + at, count);
  });
}

template <bool Logarithm, class T, class Slices>
HWY_INLINE void softmax_backward(const Slices slices, const T* dy, const T* y, T* dx) {
  typename Slices::Statistic total;
  const auto term = [&](int64_t at, int64_t /*column*/, int64_t count) HWY_ATTR {
    return Logarithm ? load(dy + at, count) : load(dy + at, count) * load(y + at, count);
  };
  slices.sum(total, term, [](VecOf<T> sum, int64_t) HWY_ATTR { return sum; });
  slices.each([&](int64_t at, int64_t column, int64_t count) HWY_ATTR {
    const VecOf<T> given = load(dy + at, count);
    const VecOf<T> output = load(y + at, count);
    if constexpr (Logarithm)
      store(given - math::exp(TagOf<T>(), output) * total[column], dx + at, count);
    else
      store(output * (given - total[column]), dx + at, count);
  });
}

/// Handles slices [begin, end) of an array that lies as [outer, size, inner].
template <class T, bool Logarithm, bool Backward>
HWY_FLATTEN void run_slices(const Buffers& buffers, AxisSplit split, int64_t begin, int64_t end) {
  const T* first = buffers.in<T>(0);
  const T* second = buffers.in<T>(Backward ? 1 : 0);
  T* out = buffers.out<T>();
  const auto run = [&](auto slices) HWY_ATTR {
    if constexpr (Backward)
      softmax_backward<Logarithm>(slices, first, second, out);
    else
      softmax_forward<Logarithm>(slices, first, out);
  };
  if (split.inner == 1) {
    for (int64_t row = begin; row < end; ++row) run(SoftmaxRow<T>{row * split.size, split.size});
    return;
  }
  // A tile is read three times, so it should stay in the second cache.
  constexpr int64_t tile_elements = 16384;
  const int64_t most =
      std::clamp<int64_t>(tile_elements / split.size / 64 * 64, 64, SoftmaxColumns<T>::most);
  while (begin < end) {
    const int64_t column = begin % split.inner;
    const int64_t width = std::min({most, split.inner - column, end - begin});
    run(SoftmaxColumns<T>{(begin - column) * split.size + column, split.size, split.inner, width});
    begin += width;
  }
}

template <class T>
auto* slices_loop(bool logarithm, bool is_backward) {
  if (is_backward) return logarithm ? run_slices<T, true, true> : run_slices<T, false, true>;
  return logarithm ? run_slices<T, true, false> : run_slices<T, false, false>;
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

template <class T>
auto* softmax_loop(bool logarithm, bool is_backward) {
  HWY_EXPORT_T(loops, slices_loop<T>);
  return HWY_DYNAMIC_DISPATCH_T(loops)(logarithm, is_backward);
}

/// Works in any dense layout: that of x, or for a backward operator that of y.
Kernel prepare_slices(const Call& call, int64_t given_axis, bool logarithm) {
  const bool is_double = call.require_reals() == DType::f64;
  const Desc& model = call.inputs.back();
  const Desc desc = model.with(model.layout.is_blocked() ? Layout::channels_last(model.shape)
                                                         : model.dense_layout());
  const size_t axis = normalize_axis(given_axis, desc.rank());
  const int64_t size = desc.shape[axis];
  const int64_t inner = size == 1 ? desc.size() : desc.layout.strides[axis];
  const AxisSplit split{desc.size() / size / inner, size, inner};

  Kernel kernel = call.as_given_kernel(inner == 1 ? "vector_rows" : "vector_columns");
  kernel.outputs[0].desc = desc;
  for (size_t i = 0; i < kernel.inputs.size(); ++i) {
    kernel.inputs[i].desc = desc;
    kernel.outputs[0].in_place.push_back(i);
  }
  const auto loop =
      (is_double ? softmax_loop<double> : softmax_loop<float>)(logarithm, call.inputs.size() == 2);
  kernel.run = [loop, split](const Buffers& buffers) {
    parallel_for(split.outer * split.inner, grain_for(4 * split.size),
                 [&](int64_t begin, int64_t end) { loop(buffers, split, begin, end); });
  };
  return kernel;
}

template <template <bool> class T, bool Logarithm>
void offer_softmax(Registry& registry) {
  registry.implement<T<Logarithm>>(Backend::native, [](const T<Logarithm>& op, const Call& call) {
    return prepare_slices(call, op.axis, Logarithm);
  });
}

}  // namespace

void implement_softmax(Registry& registry) {
  offer_softmax<SoftmaxOf, false>(registry);
  offer_softmax<SoftmaxOf, true>(registry);
  offer_softmax<SoftmaxBackwardOf, false>(registry);
  offer_softmax<SoftmaxBackwardOf, true>(registry);
}

}  // namespace tenon::native
#endif
