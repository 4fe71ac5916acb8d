#include "ops/l2_normalize.hpp"

#include <algorithm>
#include <cmath>

#include "backends/native/simd/reals.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/norm/l2_normalize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// It works in f64, where no square of a float overflows or vanishes.
template <class T>
HWY_FLATTEN void divide_by_lengths(const T* x, T* y, int64_t rows, int64_t size, double epsilon) {
  for (; rows > 0; --rows, x += size, y += size) {
    LaneSums<double> squares;
    for_vectors<double, 4>(size, [&](int64_t at, auto block) HWY_ATTR {
      for (int v = 0; v < block.vectors; ++v)
        squares.add_product(v, block.load(x + at, v), block.load(x + at, v));
    });
    const double length = std::max(std::sqrt(squares.total()), epsilon);
    for_vectors<double>(size, [&](int64_t at, auto block) HWY_ATTR {
      // Only a length in f64 can be too small to invert.
      if constexpr (std::is_same_v<T, double>)
        block.store(block.load(x + at) / all<double>(length), y + at);
      else
        block.store(block.load(x + at) * all<double>(1 / length), y + at);
    });
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

Layout with_axis_innermost(const Desc& x, size_t axis) {
  Dims order = x.axis_order();
  std::stable_partition(order.begin(), order.end(), [&](size_t other) { return other != axis; });
  return Layout::ordered(x.shape, order);
}

template <class T>
Kernel prepare_l2(const L2Normalize& op, const Call& call) {
  const Desc& x = call.inputs[0];
  const size_t axis = normalize_axis(op.options.axis, x.rank());

  Kernel kernel = call.row_major_kernel("vector_rows");
  kernel.inputs[0].desc = x.with(with_axis_innermost(x, axis));
  kernel.outputs[0] = {.desc = kernel.inputs[0].desc, .in_place = {0}};
  HWY_EXPORT_T(loops, divide_by_lengths<T>);
  kernel.run = [op, size = x.shape[axis], rows = x.size() / x.shape[axis],
                loop = HWY_DYNAMIC_POINTER_T(loops)](const Buffers& buffers) {
    parallel_for(rows, grain_for(2 * size), [&](int64_t begin, int64_t end) {
      loop(buffers.in<T>(0) + begin * size, buffers.out<T>() + begin * size, end - begin, size,
           op.options.epsilon);
    });
  };
  return kernel;
}

}  // namespace

void implement_l2_normalize(Registry& registry) {
  offer_for_reals<prepare_l2<float>, prepare_l2<double>>(registry);
}

}  // namespace tenon::native
#endif
