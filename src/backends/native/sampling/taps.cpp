#include "backends/native/sampling/taps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/sampling/taps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

template <class T>
HWY_FLATTEN void blend_squares(std::span<const Square> squares, const T* x, int64_t line, T* y,
                               int64_t channels) {
  for (const auto [offset, across, down] : squares) {
    const T* const corner = x + offset;
    const VecOf<T> weights[] = {all<T>(1 - across), all<T>(across), all<T>(1 - down), all<T>(down)};
    for_vectors<T>(channels, [&](int64_t at, auto block) HWY_ATTR {
      const auto blend_line = [&](const T* left) HWY_ATTR {
        return hn::MulAdd(block.load(left), weights[0], block.load(left + channels) * weights[1]);
      };
      block.store(hn::MulAdd(blend_line(corner + at), weights[2],
                             blend_line(corner + line + at) * weights[3]),
                  y + at);
    });
    y += channels;
  }
}

template <class T>
HWY_FLATTEN void blend_taps(Taps taps, const T* x, T* y, int64_t channels, bool adds) {
  for_vectors<T>(channels, [&](int64_t at, int64_t count) HWY_ATTR {
    VecOf<T> sum = adds ? load(y + at, count) : all<T>(0);
    for (const Tap& tap : taps) {
      sum = hn::MulAdd(all<T>(tap.weight), load(x + tap.offset + at, count), sum);
    }
    store(sum, y + at, count);
  });
}

template <class T>
HWY_FLATTEN void spread_taps(Taps taps, const T* dy, T* dx, int64_t channels) {
  for_vectors<T>(channels, [&](int64_t at, int64_t count) HWY_ATTR {
    const VecOf<T> gradient = load(dy + at, count);
    for (const Tap& tap : taps) {
      T* to = dx + tap.offset + at;
      store(hn::MulAdd(all<T>(tap.weight), gradient, load(to, count)), to, count);
    }
  });
}

template <class T>
HWY_FLATTEN T dot_pixels(const T* a, const T* b, int64_t channels) {
  VecOf<T> sum = all<T>(0);
  for_vectors<T>(channels, [&](int64_t at, int64_t count) HWY_ATTR {
    sum = hn::MulAdd(load(a + at, count), load(b + at, count), sum);
  });
  return hn::ReduceSum(TagOf<T>(), sum);
}

template <class T>
TapLoops<T> own_tap_loops() {
  return {blend_squares<T>, blend_taps<T>, spread_taps<T>, dot_pixels<T>};
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
TapLoops<T> tap_loops() {
  HWY_EXPORT_T(loops, own_tap_loops<T>);
  return HWY_DYNAMIC_DISPATCH_T(loops)();
}

template TapLoops<float> tap_loops();
template TapLoops<double> tap_loops();

}  // namespace tenon::native
#endif
