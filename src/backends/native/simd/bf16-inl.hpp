// What lanes-inl.hpp does for f32 in memory, for bf16. Vectors hold f32 either way.

#if defined(TENON_NATIVE_BF16_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_BF16_INL_HPP
#undef TENON_NATIVE_BF16_INL_HPP
#else
#define TENON_NATIVE_BF16_INL_HPP
#endif

#include "backends/native/simd/lanes-inl.hpp"
#include "tenon/dtype.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// The first `count` lanes; the others are 0.
HWY_INLINE V load(const BFloat16* from, int64_t count) {
  const hn::RebindToUnsigned<D> words;
  const hn::Rebind<uint16_t, D> halves;
  const auto* const place = reinterpret_cast<const uint16_t*>(from);
  const auto bits = count == lanes ? hn::LoadU(halves, place) : hn::LoadN(halves, place, count);
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
}

/// Rounds to nearest, ties to even, and keeps a NaN.
HWY_INLINE void store(V values, BFloat16* to, int64_t count) {
  const hn::RebindToUnsigned<D> words;
  const hn::Rebind<uint16_t, D> halves;
  const auto bits = hn::BitCast(words, values);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded =
      hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), hn::Set(words, 0x7FC00000),
                     bits + hn::Set(words, 0x7FFF) + odd);
  const auto upper = hn::TruncateTo(halves, hn::ShiftRight<16>(rounded));
  auto* const place = reinterpret_cast<uint16_t*>(to);
  if (count == lanes)
    hn::StoreU(upper, halves, place);
  else
    hn::StoreN(upper, halves, place, count);
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
