// Writing to a cache.

#include "backends/native/decoding/pages.hpp"

#include <cstring>

#include "core/parallel.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/decoding/pages.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

template <class T>
HWY_INLINE void store_rounded(V values, T* to, int64_t count) {
  if constexpr (std::is_same_v<T, float> || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) {
    store(values, to, count);
  } else {
    // Highway's stand-in for the instruction does not round every value to the nearest.
    HWY_ALIGN float wide[lanes];
    hn::Store(values, d, wide);
    for (int64_t i = 0; i < count; ++i) to[i] = convert<T>(wide[i]);
  }
}

template <class T>
HWY_FLATTEN void write_position(const CacheGeometry& geometry, void* cache, int64_t head,
                                int64_t position, const float* key, const float* value) {
  T* const keys = static_cast<T*>(cache) + geometry.key_at(head, position, 0);
  T* const values = static_cast<T*>(cache) + geometry.value_at(head, position, 0);
  for_vectors(geometry.head_size, [&](int64_t at, auto block) HWY_ATTR {
    T rounded[lanes];
    store_rounded(block.load(key + at), rounded, lanes);
    for (int64_t k = 0; k < block; ++k) keys[(at + k) * page_positions] = rounded[k];
    store_rounded(block.load(value + at), values + at, block);
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

Kernel prepare_write_to_cache(const WriteToCache& /*op*/, const Call& call) {
  Kernel kernel = call.row_major_kernel("pages");
  kernel.outputs[0].in_place = {0};
  const HeadRows keys = HeadRows::ask_for(kernel, call, 1);
  const HeadRows values = HeadRows::ask_for(kernel, call, 2);
  const Desc& cache = kernel.inputs[0].desc;
  kernel.run = [=, geometry = CacheGeometry(cache.shape), bytes = cache.span_bytes(),
                rows = call.inputs[1].shape[0],
                write = position_writer(cache.dtype)](const Buffers& buffers) {
    const int64_t first = *buffers.in<int64_t>(3);
    geometry.require_room(first, rows);
    void* const to = buffers.outputs[0];
    if (to != buffers.inputs[0]) std::memcpy(to, buffers.inputs[0], bytes);
    parallel_for(rows, grain_for(2 * geometry.heads * geometry.head_size),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t head = 0; head < geometry.heads; ++head) {
                     for (int64_t row = begin; row < end; ++row) {
                       write(geometry, to, head, first + row, keys.at(buffers, row, head),
                             values.at(buffers, row, head));
                     }
                   }
                 });
  };
  return kernel;
}

}  // namespace

HeadRows HeadRows::ask_for(Kernel& kernel, const Call& call, size_t input) {
  const Desc& given = call.inputs[input];
  const bool suits =
      given.dtype == DType::f32 && !given.layout.is_blocked() && given.layout.strides.back() == 1;
  const Desc& taken = kernel.inputs[input].desc = suits ? given : Desc(given.shape, DType::f32);
  return {input, taken.layout.strides[0], taken.layout.strides[1]};
}

PositionWriter position_writer(DType cache) {
  HWY_EXPORT_T(halves, write_position<Float16>);
  HWY_EXPORT_T(floats, write_position<float>);
  return cache == DType::f16 ? HWY_DYNAMIC_POINTER_T(halves) : HWY_DYNAMIC_POINTER_T(floats);
}

void implement_write_to_cache(Registry& registry) {
  registry.implement(Backend::native, prepare_write_to_cache);
}

}  // namespace tenon::native
#endif
