#include "ops/dropout.hpp"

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

/// Element i has row-major position `first + i * step`. The lanes follow `random_bits` exactly.
template <class T>
HWY_FLATTEN void drop_run(DropoutMask mask, const T* x, T* y, int64_t count, int64_t first,
                          int64_t step) {
  const hn::ScalableTag<uint64_t> words;
  const hn::RebindToSigned<decltype(words)> signed_words;
  const hn::Rebind<T, decltype(words)> reals;
  constexpr uint64_t increment = 0x9E3779B97F4A7C15;
  const auto threshold = hn::Set(signed_words, static_cast<int64_t>(mask.threshold));
  const auto gain = hn::Set(reals, static_cast<T>(mask.gain));
  auto state = hn::Add(hn::Set(words, mask.key + (first + 1) * increment),
                       hn::Mul(hn::Iota(words, 0), hn::Set(words, step * increment)));
  for_vectors<uint64_t>(count, [&](int64_t i, int64_t size) HWY_ATTR {
    auto bits =
        hn::Mul(hn::Xor(state, hn::ShiftRight<30>(state)), hn::Set(words, 0xBF58476D1CE4E5B9));
    bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<27>(bits)), hn::Set(words, 0x94D049BB133111EB));
    bits = hn::ShiftRight<11>(hn::Xor(bits, hn::ShiftRight<31>(bits)));
    const auto keeps = hn::Ge(hn::BitCast(signed_words, bits), threshold);
    hn::Vec<decltype(reals)> factor;
    if constexpr (std::is_same_v<T, double>)
      factor = hn::IfThenElseZero(hn::RebindMask(reals, keeps), gain);
    else
      factor = hn::IfThenElseZero(
          hn::RebindMask(
              reals, hn::DemoteMaskTo(hn::RebindToSigned<decltype(reals)>(), signed_words, keeps)),
          gain);
    store_as(reals, load_as(reals, x + i, size) * factor, y + i, size);
    state = hn::Add(state, hn::Set(words, lanes_of<uint64_t> * step * increment));
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

template <class T>
Kernel prepare_dropout(const Dropout& op, const Call& call) {
  const Desc& x = call.inputs[0];
  const Layout layout = x.layout.is_blocked() ? Layout::channels_last(x.shape) : x.dense_layout();
  Kernel kernel = call.row_major_kernel("dropout");
  kernel.inputs[0].desc.layout = layout;
  kernel.outputs[0] = {x.with(layout), {0}};
  HWY_EXPORT_T(loops, drop_run<T>);
  kernel.run = [op, walk = StridedLoop(x.shape, {layout.strides, row_major_strides(x.shape)}),
                loop = HWY_DYNAMIC_POINTER_T(loops)](const Buffers& buffers) {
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
