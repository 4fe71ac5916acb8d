#include "backends/native/simd/finite.hpp"

#include <cstdint>

#include "core/elements.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/simd/finite.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// Without their signs, floats are ordered as their bits are, with NaN above infinity.
template <class T, class Bits>
HWY_FLATTEN double largest_as(const void* data, int64_t size) {
  const auto* bits = static_cast<const Bits*>(data);
  auto highest = all<Bits>(0);
  for_vectors<Bits>(size, [&](int64_t i, int64_t count) HWY_ATTR {
    highest = hn::Max(highest, load(bits + i, count) & all<Bits>(hwy::LimitsMax<Bits>()));
  });
  return convert<double>(std::bit_cast<T>(hn::ReduceMax(TagOf<Bits>(), highest)));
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
