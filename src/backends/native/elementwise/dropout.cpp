#include "backends/native/elementwise/dropout.hpp"

#include <algorithm>

#include "backends/native/simd/reals.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "core/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/elementwise/dropout.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

template <class T>
HWY_NOINLINE void drop_singly(const DropoutMask& mask, const T* x, T* y, int64_t count,
                              int64_t first, int64_t step) {
#pragma GCC unroll 1
  for (int64_t i = 0; i < count; ++i)
    y[i] = x[i] * static_cast<T>(mask.keeps(first + i * step) ? mask.gain : 0);
}

/// The lanes follow `random_bits` up to its last step, which leaves the top 31 bits as they are.
/// Those decide, unless they are the threshold's own.
template <class T>
HWY_FLATTEN void drop_run(DropoutMask mask, const T* x, T* y, int64_t count, int64_t first,
                          int64_t step) {
#if HWY_TARGET == HWY_SCALAR
  drop_singly(mask, x, y, count, first, step);
#else
  const TagOf<uint64_t> words;
  const hn::RebindToUnsigned<TagOf<T>> bits;
  const hn::RebindToSigned<TagOf<T>> numbers;
  constexpr uint64_t increment = 0x9E3779B97F4A7C15;
  const auto threshold = hn::Set(numbers, std::min<uint64_t>(mask.threshold >> 22, INT32_MAX));
  const auto stride = hn::Set(words, lanes_of<uint64_t> * step * increment);
  auto state = hn::Add(hn::Set(words, mask.key + (first + 1) * increment),
                       hn::Mul(hn::Iota(words, 0), hn::Set(words, step * increment)));
  const auto next_words = [&]() HWY_ATTR {
    const auto mixed =
        hn::Mul(hn::Xor(state, hn::ShiftRight<30>(state)), hn::Set(words, 0xBF58476D1CE4E5B9));
    state = hn::Add(state, stride);
    return hn::BitCast(bits, hn::Mul(hn::Xor(mixed, hn::ShiftRight<27>(mixed)),
                                     hn::Set(words, 0x94D049BB133111EB)));
  };
  const VecOf<T> gain = all<T>(mask.gain);
  for_vectors<T>(count, [&](int64_t i, int64_t size) HWY_ATTR {
    auto high = next_words();
    if constexpr (sizeof(T) == 4) high = hn::ConcatOdd(bits, next_words(), high);
    const auto top = hn::BitCast(numbers, hn::ShiftRight<8 * sizeof(T) - 31>(high));
    if (HWY_UNLIKELY(!hn::AllFalse(numbers, hn::Eq(top, threshold))))
      return drop_singly(mask, x + i, y + i, size, first + i * step, step);
    const auto keeps = hn::RebindMask(TagOf<T>(), hn::Gt(top, threshold));
    store(load(x + i, size) * hn::IfThenElseZero(keeps, gain), y + i, size);
  });
#endif
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
DropoutLoop<T> dropout_loop() {
  HWY_EXPORT_T(loops, drop_run<T>);
  return HWY_DYNAMIC_POINTER_T(loops);
}

template DropoutLoop<float> dropout_loop();
template DropoutLoop<double> dropout_loop();

namespace {

template <class T>
Kernel prepare_dropout(const Dropout& op, const Call& call) {
  const Desc& x = call.inputs[0];
  const Layout layout = x.layout.is_blocked() ? Layout::channels_last(x.shape) : x.dense_layout();
  Kernel kernel = call.row_major_kernel("dropout");
  kernel.inputs[0].desc.layout = layout;
  kernel.outputs[0] = {x.with(layout), {0}};
  kernel.run = [op, walk = StridedLoop(x.shape, {layout.strides, row_major_strides(x.shape)}),
                loop = dropout_loop<T>()](const Buffers& buffers) {
    const DropoutMask mask(op.probability, *buffers.in<int64_t>(1));
    parallel_for(walk.size(), grain_for(4), [&](int64_t begin, int64_t end) {
      walk.for_runs(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
        loop(mask, buffers.in<T>(0) + at[0], buffers.out<T>() + at[0], count, at[1],
             walk.steps()[1]);
      });
    });
  };
  return kernel;
}

}  // namespace

void implement_dropout(Registry& registry) {
  offer_for_reals<prepare_dropout<float>, prepare_dropout<double>>(registry);
}

}  // namespace tenon::native
#endif
