// Whole and partial vectors of f32, so that a loop's body is written once for both. Include it
// after <hwy/highway.h>.

#if defined(TENON_NATIVE_LANES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_LANES_INL_HPP
#undef TENON_NATIVE_LANES_INL_HPP
#else
#define TENON_NATIVE_LANES_INL_HPP
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using M = hn::Mask<D>;
inline constexpr D d;
inline constexpr int64_t lanes = hn::MaxLanes(d);
inline constexpr bool has_32_registers = lanes == 16 || HWY_ARCH_ARM_A64;

HWY_INLINE V all(double value) { return hn::Set(d, static_cast<float>(value)); }

/// The first `count` lanes; the others are 0.
HWY_INLINE V load(const float* from, int64_t count) {
  return count == lanes ? hn::LoadU(d, from) : hn::LoadN(d, from, count);
}

/// The first `count` lanes of `values`, and the others of `rest`.
HWY_INLINE V first_lanes(V values, int64_t count, V rest) {
  return count == lanes ? values : hn::IfThenElse(hn::FirstN(d, count), values, rest);
}

HWY_INLINE void store(V values, float* to, int64_t count) {
  if (count == lanes)
    hn::StoreU(values, d, to);
  else
    hn::StoreN(values, d, to, count);
}

/// Calls `step(position, count)` over [0, size). In all but a last step `count` is the constant
/// `lanes`, so that in a HWY_FLATTEN function the branches above fold away.
template <class Step>
HWY_INLINE void for_vectors(int64_t size, const Step& step) {
  const int64_t rest = size & (lanes - 1);
  const int64_t whole = size - rest;
  for (int64_t i = 0; i < whole; i += lanes) step(i, lanes);
  if (rest > 0) step(whole, rest);
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
