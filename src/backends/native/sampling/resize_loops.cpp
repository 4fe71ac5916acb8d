#include "backends/native/sampling/resize_loops.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/sampling/resize_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// The weighted sum of the input lines behind one output line.
template <class T>
class Blend {
 public:
  Blend(const ResizePlan& plan, const int64_t* index, const T* x, T* scratch)
      : plan_(plan), index_(index), scratch_(scratch) {
    visit(0, x, 1);
  }

  /// Null if there are none.
  const T* line() const { return line_; }

 private:
  void visit(size_t axis, const T* x, T weight) {
    if (axis == plan_.outer.size()) return add(x, weight);
    const ResizeAxis& table = plan_.outer[axis];
    for (int64_t tap = table.starts[index_[axis]]; tap < table.starts[index_[axis] + 1]; ++tap) {
      visit(axis + 1, x + table.taps[tap].offset, weight * static_cast<T>(table.taps[tap].weight));
    }
  }

  HWY_FLATTEN void add(const T* x, T weight) {
    const T* const before = line_;
    T* const sum = scratch_;
    line_ = !before && weight == 1 ? x : sum;
    if (line_ == x) return;
    for_vectors<T>(plan_.input_line, [&](int64_t at, auto block) HWY_ATTR {
      const auto rest = before ? block.load(before + at) : hn::Zero(block.tag);
      block.store(hn::MulAdd(block.load(x + at), hn::Set(block.tag, weight), rest), sum + at);
    });
  }

  const ResizePlan& plan_;
  const int64_t* index_;
  T* scratch_;
  const T* line_ = nullptr;
};

/// Resamples single elements; `Width` is the taps in every row, or 0 if that varies.
template <int Width, class T>
void resample_singly(const ResizePlan& plan, const T* line, T* y) {
  const int64_t size = plan.last.size();
  const int64_t* const starts = plan.last.starts.data();
  const ResizeAxis::Tap* tap = plan.last.taps.data();
  for (int64_t i = 0; i < size; ++i) {
    const int64_t count = Width > 0 ? Width : starts[i + 1] - starts[i];
    T sum = count > 0 ? line[tap->offset] * static_cast<T>(tap->weight) : static_cast<T>(plan.fill);
    for (int64_t t = 1; t < count; ++t) sum += line[tap[t].offset] * static_cast<T>(tap[t].weight);
    y[i] = sum;
    tap += count;
  }
}

template <class T>
HWY_FLATTEN void resample_vectors(const ResizePlan& plan, const T* line, T* y) {
  const int64_t inner = plan.inner;
  for (int64_t i = 0; i < plan.last.size(); ++i, y += inner) {
    const ResizeAxis::Tap* const first = plan.last.taps.data() + plan.last.starts[i];
    const ResizeAxis::Tap* const end = plan.last.taps.data() + plan.last.starts[i + 1];
    for_vectors<T, 4>(inner, [&]<class B>(int64_t at, B block) HWY_ATTR {
      typename B::Vec sums[B::vectors];
      for (auto& sum : sums) sum = all<T>(first == end ? plan.fill : -0.0);
      for (const ResizeAxis::Tap* tap = first; tap != end; ++tap) {
        const auto weight = all<T>(tap->weight);
        for (int v = 0; v < B::vectors; ++v)
          sums[v] = hn::MulAdd(block.load(line + tap->offset + at, v), weight, sums[v]);
      }
      for (int v = 0; v < B::vectors; ++v) block.store(sums[v], y + at, v);
    });
  }
}

template <class T>
void blend_lines(const ResizePlan& plan, const void* x, void* y, void* scratch, Share lines) {
  const int64_t length = plan.last.size() * plan.inner;
  plan.for_lines(lines, [&](int64_t number, const int64_t* index) HWY_ATTR {
    const T* const line =
        Blend<T>(plan, index, static_cast<const T*>(x), static_cast<T*>(scratch)).line();
    T* const out = static_cast<T*>(y) + number * length;
    if (!line)
      std::fill_n(out, length, static_cast<T>(plan.fill));
    else if (plan.inner > 1)
      resample_vectors(plan, line, out);
    else if (plan.last.width == 2)
      resample_singly<2>(plan, line, out);
    else if (plan.last.width == 4)
      resample_singly<4>(plan, line, out);
    else
      resample_singly<0>(plan, line, out);
  });
}

ResizeLoop own_blending_loop(DType dtype) {
  return dtype == DType::f64 ? blend_lines<double> : blend_lines<float>;
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

namespace {

HWY_EXPORT(own_blending_loop);

template <class T>
void pick_lines(const ResizePlan& plan, const void* x, void* y, void* /*scratch*/, Share lines) {
  const int64_t size = plan.last.size();
  const int64_t inner = plan.inner;
  const ResizeAxis::Tap* const taps = plan.last.taps.data();
  const T* previous = nullptr;
  plan.for_lines(lines, [&](int64_t number, const int64_t* index) {
    const T* line = static_cast<const T*>(x);
    for (size_t axis = 0; axis < plan.outer.size(); ++axis)
      line += plan.outer[axis].taps[index[axis]].offset;
    T* const __restrict out = static_cast<T*>(y) + number * size * inner;
    if (std::exchange(previous, line) == line) {
      std::memcpy(out, static_cast<T*>(y) + (number - 1) * size * inner, size * inner * sizeof(T));
    } else if (inner * sizeof(T) >= 16) {
      for (int64_t i = 0; i < size; ++i) std::copy_n(line + taps[i].offset, inner, out + i * inner);
    } else {
      for (int64_t k = 0; k < inner; ++k) {
        for (int64_t i = 0; i < size; ++i) out[i * inner + k] = line[taps[i].offset + k];
      }
    }
  });
}

}  // namespace

ResizeLoop blending_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(own_blending_loop)(dtype); }

ResizeLoop picking_loop(DType dtype) {
  return with_element_bits(dtype, []<class T>() -> ResizeLoop { return pick_lines<T>; });
}

}  // namespace tenon::native
#endif
