#include "backends/native/sampling/taps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/sampling/taps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

HWY_FLATTEN void blend_taps(Taps taps, const float* x, float* y, int64_t channels, bool adds) {
  for_vectors(channels, [&](int64_t at, int64_t count) HWY_ATTR {
    V sum = adds ? load(y + at, count) : hn::Zero(d);
    for (const Tap& tap : taps) {
      sum = hn::MulAdd(hn::Set(d, tap.weight), load(x + tap.offset + at, count), sum);
    }
    store(sum, y + at, count);
  });
}

HWY_FLATTEN void spread_taps(Taps taps, const float* dy, float* dx, int64_t channels) {
  for_vectors(channels, [&](int64_t at, int64_t count) HWY_ATTR {
    const V gradient = load(dy + at, count);
    for (const Tap& tap : taps) {
      float* to = dx + tap.offset + at;
      store(hn::MulAdd(hn::Set(d, tap.weight), gradient, load(to, count)), to, count);
    }
  });
}

HWY_FLATTEN float dot_pixels(const float* a, const float* b, int64_t channels) {
  V sum = hn::Zero(d);
  for_vectors(channels, [&](int64_t at, int64_t count) HWY_ATTR {
    sum = hn::MulAdd(load(a + at, count), load(b + at, count), sum);
  });
  return hn::ReduceSum(d, sum);
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(blend_taps);
HWY_EXPORT(spread_taps);
HWY_EXPORT(dot_pixels);

void blend(Taps taps, const float* x, float* y, int64_t channels, bool adds) {
  static const auto loop = HWY_DYNAMIC_POINTER(blend_taps);
  loop(taps, x, y, channels, adds);
}

void spread(Taps taps, const float* dy, float* dx, int64_t channels) {
  static const auto loop = HWY_DYNAMIC_POINTER(spread_taps);
  loop(taps, dy, dx, channels);
}

float dot(const float* a, const float* b, int64_t channels) {
  static const auto loop = HWY_DYNAMIC_POINTER(dot_pixels);
  return loop(a, b, channels);
}

}  // namespace tenon::native
#endif
