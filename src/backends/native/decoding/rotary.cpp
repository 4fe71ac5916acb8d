#include "ops/rotary.hpp"

#include <algorithm>

#include "backends/native/simd/reals.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/decoding/rotary.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

template <class T>
HWY_FLATTEN void rotate_pairs(const T* x, const T* cos, const T* sin, T* y, int64_t pairs,
                              bool interleaved) {
  constexpr TagOf<T> tag;
  constexpr int64_t width = lanes_of<T>;
  for_vectors<T>(pairs, [&](int64_t at, auto block) HWY_ATTR {
    const int64_t count = block;
    const int64_t first = interleaved ? 2 * at : at;
    const int64_t second = interleaved ? first + width : at + pairs;
    const int64_t first_count = interleaved ? std::min(2 * count, width) : count;
    const int64_t second_count = 2 * count - first_count;
    const VecOf<T> low = load(x + first, first_count);
    const VecOf<T> high = second_count > 0 ? load(x + second, second_count) : all<T>(0);
    const VecOf<T> a = interleaved ? hn::ConcatEven(tag, high, low) : low;
    const VecOf<T> b = interleaved ? hn::ConcatOdd(tag, high, low) : high;
    const VecOf<T> new_a = hn::NegMulAdd(b, block.load(sin + at), a * block.load(cos + at));
    const VecOf<T> new_b = hn::MulAdd(a, block.load(sin + at), b * block.load(cos + at));
    store(interleaved ? hn::InterleaveWholeLower(tag, new_a, new_b) : new_a, y + first,
          first_count);
    if (second_count == 0) return;
    store(interleaved ? hn::InterleaveWholeUpper(tag, new_a, new_b) : new_b, y + second,
          second_count);
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

template <class T>
Kernel prepare_rotary(const RotaryEmbedding& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("vector_pairs");
  // Queries and keys are often slices of one projection.
  const Desc& given = call.inputs[0];
  if (!given.layout.is_blocked() && given.layout.strides.back() == 1) kernel.inputs[0].desc = given;
  const Shape rows = given.shape.slice(0, given.rank() - 1);
  const Dims x_strides = kernel.inputs[0].desc.layout.strides;
  const Shape& angles = call.inputs[1].shape;
  const int64_t pairs = angles.back();
  const Dims angle_strides =
      broadcast_strides(angles, row_major_strides(angles), rows.joined({pairs}));
  HWY_EXPORT_T(loops, rotate_pairs<T>);
  kernel.run = [=, size = given.shape.back(),
                loop = HWY_DYNAMIC_POINTER_T(loops)](const Buffers& buffers) {
    parallel_for(rows.product(), grain_for(2 * size), [&](int64_t begin, int64_t end) {
      Dims index = index_at(begin, rows);
      for (int64_t row = begin; row < end; ++row, next_index(index, rows)) {
        const T* const x = buffers.in<T>(0) + offset_of(index, x_strides);
        T* const y = buffers.out<T>() + row * size;
        const int64_t angle = offset_of(index, angle_strides);
        loop(x, buffers.in<T>(1) + angle, buffers.in<T>(2) + angle, y, pairs,
             op.options.interleaved);
        std::copy(x + 2 * pairs, x + size, y + 2 * pairs);
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_rotary(Registry& registry) {
  offer_for_reals<prepare_rotary<float>, prepare_rotary<double>>(registry);
}

}  // namespace tenon::native
#endif
