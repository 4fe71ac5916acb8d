#include <cstdint>

#include "core/elements.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/simd/finite.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Without their signs, floats are ordered as their bits are, with NaN above infinity.
template <class T, class Bits>
double largest_as(const void* data, size_t count) {
  const hn::ScalableTag<Bits> d;
  const size_t lanes = hn::Lanes(d);
  const auto* bits = static_cast<const Bits*>(data);
  const auto mask = hn::Set(d, hwy::LimitsMax<Bits>());
  auto highest = hn::Zero(d);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    highest = hn::Max(highest, hn::And(hn::LoadU(d, bits + i), mask));
  }
  highest = hn::Max(highest, hn::And(hn::LoadN(d, bits + i, count - i), mask));
  return convert<double>(std::bit_cast<T>(hn::ReduceMax(d, highest)));
}

double scan_largest(const void* data, int64_t count, DType dtype) {
  switch (dtype) {
    case DType::f32: return largest_as<float, int32_t>(data, count);
    case DType::f64: return largest_as<double, int64_t>(data, count);
    case DType::bf16: return largest_as<BFloat16, int16_t>(data, count);
    default: return largest_as<Float16, int16_t>(data, count);
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(scan_largest);

double largest_of_run(const void* data, int64_t count, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(scan_largest)(data, count, dtype);
}

}  // namespace tenon::native
#endif
