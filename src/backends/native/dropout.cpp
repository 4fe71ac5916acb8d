#include "ops/dropout.hpp"

#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "core/strided_loop.hpp"
#include "runtime/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/dropout.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// Element i has row-major position `first + i * step`. The compiler vectorises this loop for each
/// target, which leaves one definition of the mask.
void drop_run(DropoutMask mask, const float* x, float* y, int64_t count, int64_t first,
              int64_t step) {
  const auto gain = static_cast<float>(mask.gain);
  for (int64_t i = 0; i < count; ++i)
    y[i] = x[i] * (gain * static_cast<float>(mask.keeps(first + i * step)));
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
