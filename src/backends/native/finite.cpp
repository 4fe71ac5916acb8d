#include <cstdint>

#include "tenon/dtype.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/finite.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// NaN and infinity are the values whose exponent bits are all set.
template <class Bits>
bool exponents_stay_below(const void* data, size_t count, Bits full) {
  const hn::ScalableTag<Bits> d;
  const size_t lanes = hn::Lanes(d);
  const auto* bits = static_cast<const Bits*>(data);
  const auto mask = hn::Set(d, full);
  auto highest = hn::Zero(d);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    highest = hn::Max(highest, hn::And(hn::LoadU(d, bits + i), mask));
  }
  highest = hn::Max(highest, hn::And(hn::LoadN(d, bits + i, count - i), mask));
  return hn::AllFalse(d, hn::Eq(highest, mask));
}

bool scan_finite(const void* data, int64_t count, DType dtype) {
  switch (dtype) {
    case DType::f32: return exponents_stay_below<int32_t>(data, count, 0x7F800000);
    case DType::f64: return exponents_stay_below<int64_t>(data, count, 0x7FF0000000000000);
    case DType::bf16: return exponents_stay_below<int16_t>(data, count, 0x7F80);
    default: return exponents_stay_below<int16_t>(data, count, 0x7C00);
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(scan_finite);

bool all_finite(const void* data, int64_t count, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(scan_finite)(data, count, dtype);
}

}  // namespace tenon::native
#endif
