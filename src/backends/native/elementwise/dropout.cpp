#include "ops/dropout.hpp"

#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "core/strided_loop.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/elementwise/dropout.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Element i has row-major position `first + i * step`. The lanes follow `random_bits` exactly.
void drop_run(DropoutMask mask, const float* x, float* y, int64_t count, int64_t first,
              int64_t step) {
  const hn::ScalableTag<uint64_t> words;
  const hn::RebindToSigned<decltype(words)> signed_words;
  const hn::Rebind<float, decltype(words)> floats;
  const hn::RebindToUnsigned<decltype(floats)> float_bits;
  constexpr int64_t lanes = hn::MaxLanes(words);
  constexpr uint64_t increment = 0x9E3779B97F4A7C15;
  const auto threshold = hn::Set(signed_words, static_cast<int64_t>(mask.threshold));
  const auto gain = hn::Set(floats, static_cast<float>(mask.gain));
  auto state = hn::Add(hn::Set(words, mask.key + (first + 1) * increment),
                       hn::Mul(hn::Iota(words, 0), hn::Set(words, step * increment)));
  for (int64_t i = 0; i < count; i += lanes) {
    auto bits =
        hn::Mul(hn::Xor(state, hn::ShiftRight<30>(state)), hn::Set(words, 0xBF58476D1CE4E5B9));
    bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<27>(bits)), hn::Set(words, 0x94D049BB133111EB));
    bits = hn::ShiftRight<11>(hn::Xor(bits, hn::ShiftRight<31>(bits)));
    const auto drops =
        hn::VecFromMask(signed_words, hn::Lt(hn::BitCast(signed_words, bits), threshold));
    const auto factor = hn::AndNot(
        hn::BitCast(floats, hn::TruncateTo(float_bits, hn::BitCast(words, drops))), gain);
    if (i + lanes <= count)
      hn::StoreU(hn::Mul(hn::LoadU(floats, x + i), factor), floats, y + i);
    else
      hn::StoreN(hn::Mul(hn::LoadN(floats, x + i, count - i), factor), floats, y + i, count - i);
    state = hn::Add(state, hn::Set(words, lanes * step * increment));
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(drop_run);

Kernel prepare_dropout(const Dropout& op, const Call& call) {
  call.require_floats();
  const Desc& x = call.inputs[0];
  const Layout layout = x.layout.is_blocked() ? Layout::channels_last(x.shape) : x.dense_layout();
  Kernel kernel = call.row_major_kernel("dropout");
  kernel.inputs[0].desc.layout = layout;
  kernel.outputs[0] = {x.with(layout), {0}};
  kernel.run = [op, walk = StridedLoop(x.shape, {layout.strides, row_major_strides(x.shape)}),
                loop = HWY_DYNAMIC_POINTER(drop_run)](const Buffers& buffers) {
    const DropoutMask mask(op.probability, *buffers.in<int64_t>(1));
    parallel_for(walk.size(), grain_for(4), [&](int64_t begin, int64_t end) {
      walk.for_runs(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
        loop(mask, buffers.in(0) + at[0], buffers.out() + at[0], count, at[1], walk.steps()[1]);
      });
    });
  };
  return kernel;
}

}  // namespace

void implement_dropout(Registry& registry) { registry.implement(Backend::native, prepare_dropout); }

}  // namespace tenon::native
#endif
