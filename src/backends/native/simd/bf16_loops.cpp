#include <algorithm>

#include "backends/native/elementwise/vector_loops.hpp"
#include "backends/native/simd/bf16.hpp"
#include "backends/native/simd/widen.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/simd/bf16_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/bf16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

template <class From, class To>
HWY_INLINE void convert_run(const From* from, int64_t size, To* to) {
  for_vectors(size, [&](int64_t i, int64_t count)
                        HWY_ATTR { store(load(from + i, count), to + i, count); });
}

HWY_FLATTEN void widen_run(const BFloat16* from, int64_t count, float* to) {
  convert_run(from, count, to);
}

HWY_FLATTEN void narrow_run(const float* from, int64_t count, BFloat16* to) {
  convert_run(from, count, to);
}

HWY_FLATTEN void run_tiles(const VectorLoop& loop, const Stretch& stretch,
                           std::span<const DType> dtypes, DType result) {
  constexpr int64_t tile_elements = 512;
  alignas(64) float tiles[3][tile_elements];
  Stretch part = stretch;
  for (int64_t done = 0; done < stretch.count; done += tile_elements) {
    part.count = std::min(tile_elements, stretch.count - done);
    for (size_t i = 0; i < dtypes.size(); ++i) {
      part.in[i] = advanced(stretch.in[i], part.repeats[i] ? 0 : done, dtypes[i]);
      if (dtypes[i] != DType::bf16) continue;
      widen_run(static_cast<const BFloat16*>(part.in[i]), part.repeats[i] ? 1 : part.count,
                tiles[i]);
      part.in[i] = tiles[i];
    }
    void* out = advanced(stretch.out, done, result);
    part.out = result == DType::bf16 ? tiles[0] : out;
    loop.run(part);
    if (result == DType::bf16) narrow_run(tiles[0], part.count, static_cast<BFloat16*>(out));
  }
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(widen_run);
HWY_EXPORT(narrow_run);
HWY_EXPORT(run_tiles);

void widen_bf16(const BFloat16* from, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(widen_run)(from, count, to);
}

void narrow_to_bf16(const float* from, int64_t count, BFloat16* to) {
  HWY_DYNAMIC_DISPATCH(narrow_run)(from, count, to);
}

bool takes_bf16_data(const Call& call, Kernel& kernel, std::initializer_list<size_t> inputs) {
  if (call.inputs[0].dtype != DType::bf16) {
    call.require_floats();
    return false;
  }
  for (size_t i = 0; i < kernel.inputs.size(); ++i) {
    Desc& desc = kernel.inputs[i].desc;
    if (!desc || desc.dtype != DType::bf16 || std::ranges::count(inputs, i) > 0) continue;
    desc = Desc(desc.shape, DType::f32);
  }
  for (size_t i = 1; i < kernel.outputs.size(); ++i) {
    Desc& desc = kernel.outputs[i].desc;
    if (desc.dtype == DType::bf16) desc = Desc(desc.shape, DType::f32);
  }
  return true;
}

void run_in_bf16(const VectorLoop& loop, const Stretch& stretch, std::span<const DType> dtypes,
                 DType result) {
  HWY_DYNAMIC_DISPATCH(run_tiles)(loop, stretch, dtypes, result);
}

}  // namespace tenon::native
#endif
