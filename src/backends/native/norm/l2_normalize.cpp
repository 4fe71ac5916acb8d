#include "ops/l2_normalize.hpp"

#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/norm/l2_normalize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// It works in f64, where no square of a float overflows or vanishes.
void normalize_row(const float* x, float* y, size_t size, double epsilon) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  const auto load = [&](size_t i) HWY_ATTR {
    return hn::PromoteTo(wide, hn::LoadN(narrow, x + i, size - i));
  };
  auto squares = hn::Zero(wide);
  for (size_t i = 0; i < size; i += hn::Lanes(wide)) squares += load(i) * load(i);
  const auto gain = hn::Set(wide, 1 / std::max(std::sqrt(hn::ReduceSum(wide, squares)), epsilon));
  for (size_t i = 0; i < size; i += hn::Lanes(wide)) {
    hn::StoreN(hn::DemoteTo(narrow, load(i) * gain), narrow, y + i, size - i);
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(normalize_row);

Layout with_axis_innermost(const Desc& x, size_t axis) {
  Dims order = x.axis_order();
  std::stable_partition(order.begin(), order.end(), [&](size_t other) { return other != axis; });
  return Layout::ordered(x.shape, order);
}

Kernel prepare(const L2Normalize& op, const Call& call) {
  call.require_floats();
  const Desc& x = call.inputs[0];
  const size_t axis = normalize_axis(op.options.axis, x.rank());

  Kernel kernel = call.row_major_kernel("vector_rows");
  kernel.inputs[0].desc = x.with(with_axis_innermost(x, axis));
  kernel.outputs[0] = {.desc = kernel.inputs[0].desc, .in_place = {0}};
  kernel.run = [op, size = x.shape[axis], rows = x.size() / x.shape[axis]](const Buffers& buffers) {
    const auto loop = HWY_DYNAMIC_POINTER(normalize_row);
    parallel_for(rows, grain_for(2 * size), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * size; at < end * size; at += size) {
        loop(buffers.in(0) + at, buffers.out() + at, size, op.options.epsilon);
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_l2_normalize(Registry& registry) { registry.implement(Backend::native, prepare); }

}  // namespace tenon::native
#endif
