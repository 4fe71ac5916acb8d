#include <algorithm>

#include "backends/native/bf16.hpp"
#include "backends/native/vector_loops.hpp"
#include "backends/native/widen.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/bf16_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<D> words;
constexpr hn::Rebind<uint16_t, D> halves;

HWY_INLINE void to_f32(const uint16_t* from, int64_t size, float* tile) {
  for_vectors(size, [&](int64_t i, int64_t count) HWY_ATTR {
    const auto bits =
        count == lanes ? hn::LoadU(halves, from + i) : hn::LoadN(halves, from + i, count);
    store(hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(words, bits))), tile + i, count);
  });
}

HWY_INLINE void to_bf16(const float* tile, int64_t size, uint16_t* to) {
  for_vectors(size, [&](int64_t i, int64_t count) HWY_ATTR {
    const V values = load(tile + i, count);
    const auto bits = hn::BitCast(words, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), hn::Set(words, 0x7FC00000),
                       bits + hn::Set(words, 0x7FFF) + odd);
    const auto upper = hn::TruncateTo(halves, hn::ShiftRight<16>(rounded));
    if (count == lanes)
      hn::StoreU(upper, halves, to + i);
    else
      hn::StoreN(upper, halves, to + i, count);
  });
}

HWY_FLATTEN void widen_run(const BFloat16* from, int64_t count, float* to) {
  to_f32(reinterpret_cast<const uint16_t*>(from), count, to);
}

HWY_FLATTEN void narrow_run(const float* from, int64_t count, BFloat16* to) {
  to_bf16(from, count, reinterpret_cast<uint16_t*>(to));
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
      to_f32(static_cast<const uint16_t*>(part.in[i]), part.repeats[i] ? 1 : part.count, tiles[i]);
      part.in[i] = tiles[i];
    }
    void* out = advanced(stretch.out, done, result);
    part.out = result == DType::bf16 ? tiles[0] : out;
    loop.run(part);
    if (result == DType::bf16) to_bf16(tiles[0], part.count, static_cast<uint16_t*>(out));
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
