#include "backends/native/sampling/resize_loops.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/sampling/resize_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

using Tap = ResizeAxis::Tap;

/// The weighted sum of the input lines behind one output line.
class Blend {
 public:
  Blend(const ResizePlan& plan, const int64_t* index, const float* x, float* scratch)
      : plan_(plan), index_(index), scratch_(scratch) {
    visit(0, x, 1);
  }

  /// Null if there are none.
  const float* line() const { return line_; }

 private:
  void visit(size_t axis, const float* x, float weight) {
    if (axis == plan_.outer.size()) return add(x, weight);
    const ResizeAxis& table = plan_.outer[axis];
    for (int64_t tap = table.starts[index_[axis]]; tap < table.starts[index_[axis] + 1]; ++tap) {
      visit(axis + 1, x + table.taps[tap].offset, weight * table.taps[tap].weight);
    }
  }

  void add(const float* x, float weight) {
    const float* const before = line_;
    float* const sum = scratch_;
    line_ = !before && weight == 1 ? x : sum;
    if (line_ == x) return;
    for_blocks(plan_.input_line, [&](int64_t at, auto block) HWY_ATTR {
      const auto rest = before ? block.load(before + at) : hn::Zero(block.tag);
      block.store(hn::MulAdd(block.load(x + at), hn::Set(block.tag, weight), rest), sum + at);
    });
  }

  const ResizePlan& plan_;
  const int64_t* index_;
  float* scratch_;
  const float* line_ = nullptr;
};

/// Resamples single floats; `Width` is the taps in every row, or 0 if that varies.
template <int Width>
void resample_floats(const ResizePlan& plan, const float* line, float* y) {
  const int64_t size = plan.last.size();
  const int64_t* const starts = plan.last.starts.data();
  const Tap* tap = plan.last.taps.data();
  for (int64_t i = 0; i < size; ++i) {
    const int64_t count = Width > 0 ? Width : starts[i + 1] - starts[i];
    float sum = count > 0 ? line[tap->offset] * tap->weight : plan.fill;
    for (int64_t t = 1; t < count; ++t) sum += line[tap[t].offset] * tap[t].weight;
    y[i] = sum;
    tap += count;
  }
}

HWY_FLATTEN void resample_vectors(const ResizePlan& plan, const float* line, float* y) {
  const int64_t inner = plan.inner;
  for (int64_t i = 0; i < plan.last.size(); ++i, y += inner) {
    const Tap* const first = plan.last.taps.data() + plan.last.starts[i];
    const Tap* const end = plan.last.taps.data() + plan.last.starts[i + 1];
    for_blocks<4>(inner, [&]<class B>(int64_t at, B block) HWY_ATTR {
      typename B::Vec sums[B::vectors];
      for (auto& sum : sums) sum = hn::Set(B::tag, first == end ? plan.fill : -0.0F);
      for (const Tap* tap = first; tap != end; ++tap) {
        const auto weight = hn::Set(B::tag, tap->weight);
        for (int v = 0; v < B::vectors; ++v)
          sums[v] = hn::MulAdd(block.load(line + tap->offset + at, v), weight, sums[v]);
      }
      for (int v = 0; v < B::vectors; ++v) block.store(sums[v], y + at, v);
    });
  }
}

}  // namespace

void resize_lines(const ResizePlan& plan, const float* x, float* y, float* scratch, Share lines) {
  int64_t index[max_rank] = {};
  int64_t rest = lines.begin;
  for (size_t axis = plan.outer.size(); axis-- > 0; rest /= plan.outer[axis].size()) {
    index[axis] = rest % plan.outer[axis].size();
  }
  const int64_t length = plan.last.size() * plan.inner;
  for (int64_t number = lines.begin; number < lines.end; ++number) {
    const float* const line = Blend(plan, index, x, scratch).line();
    float* const out = y + number * length;
    if (!line)
      std::fill_n(out, length, plan.fill);
    else if (plan.inner > 1)
      resample_vectors(plan, line, out);
    else if (plan.last.width == 1)
      resample_floats<1>(plan, line, out);
    else if (plan.last.width == 2)
      resample_floats<2>(plan, line, out);
    else
      resample_floats<0>(plan, line, out);
    for (size_t axis = plan.outer.size(); axis-- > 0;) {
      if (++index[axis] < plan.outer[axis].size()) break;
      index[axis] = 0;
    }
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(resize_lines);

ResizeLoop resize_loop() { return HWY_DYNAMIC_POINTER(resize_lines); }

}  // namespace tenon::native
#endif
