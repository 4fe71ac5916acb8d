#include "backends/native/conv/depthwise.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/conv/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// `Pixels` neighbours along the last axis that all have the same taps.
template <int Pixels, class T>
void convolve_pixels(const Patches& patches, const Patches::Taps& taps, const T* x, const T* weight,
                     T* y) {
  const int64_t channels = patches.x_channels;
  const int64_t step = patches.window.stride[2] * channels;
  for_vectors<T>(channels, [&](int64_t channel, auto block) HWY_ATTR {
    VecOf<T> sums[Pixels];
    for (auto& sum : sums) sum = all<T>(0);
    for_each_tap(patches, taps, [&](int64_t tap, int64_t pixel) HWY_ATTR {
      const auto factor = block.load(weight + tap * channels + channel);
      const T* from = x + pixel * channels + channel;
      for (int i = 0; i < Pixels; ++i)
        sums[i] = hn::MulAdd(block.load(from + i * step), factor, sums[i]);
    });
    for (int i = 0; i < Pixels; ++i) block.store(sums[i], y + i * channels + channel);
  });
}

template <class T>
HWY_INLINE void add_products(const T* HWY_RESTRICT a, const T* HWY_RESTRICT b, int64_t count,
                             T* HWY_RESTRICT sums) {
  // A partial vector would wait for the store of the pixel before.
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

}  // namespace

template <class T>
HWY_FLATTEN void forward_rows(const Patches& patches, Share rows, const T* x, const T* weight,
                              T* y) {
  const Window& window = patches.window;
  // The pixels of a line before this one have no tap beyond its end.
  const int64_t room = patches.input[2] + window.padding[2] - window.reach(2);
  const int64_t whole_end = room < 0 ? 0 : std::min(room / window.stride[2] + 1, patches.output[2]);
  for (int64_t row = rows.begin; row < rows.end;) {
    const Patches::Taps taps = patches.taps_of(row);
    const bool is_whole = taps.count[2] == window.kernel[2];
    const int64_t alike =
        is_whole ? std::min(whole_end - row % patches.output[2], rows.end - row) : 1;
    T* to = y + row * patches.y_channels;
    if (alike >= 8)
      convolve_pixels<8>(patches, taps, x, weight, to);
    else if (alike >= 4)
      convolve_pixels<4>(patches, taps, x, weight, to);
    else
      convolve_pixels<1>(patches, taps, x, weight, to);
    row += alike >= 8 ? 8 : (alike >= 4 ? 4 : 1);
  }
}

template <class T>
HWY_FLATTEN void transposed_rows(const Patches& patches, const Patches::Band& band, const T* y,
                                 const T* weight, T* x) {
  const int64_t channels = patches.x_channels;
  for (int64_t row = band.rows.begin; row < band.rows.end; ++row) {
    for_each_tap(patches, patches.taps_of(row), [&](int64_t tap, int64_t pixel) HWY_ATTR {
      if (pixel < band.x_pixels.begin || pixel >= band.x_pixels.end) return;
      add_products(y + row * channels, weight + tap * channels, channels, x + pixel * channels);
    });
  }
}

template <class T>
HWY_FLATTEN void correlate_rows(const Patches& patches, Share rows, const T* x, const T* y,
                                T* weight) {
  const int64_t channels = patches.x_channels;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_each_tap(patches, patches.taps_of(row), [&](int64_t tap, int64_t pixel) HWY_ATTR {
      add_products(y + row * channels, x + pixel * channels, channels, weight + tap * channels);
    });
  }
}

template <class T>
DepthwiseLoops<T> own_depthwise_loops() {
  return {forward_rows<T>, transposed_rows<T>, correlate_rows<T>};
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
DepthwiseLoops<T> depthwise_loops() {
  HWY_EXPORT_T(loops, own_depthwise_loops<T>);
  return HWY_DYNAMIC_DISPATCH_T(loops)();
}

template DepthwiseLoops<float> depthwise_loops();
template DepthwiseLoops<double> depthwise_loops();

}  // namespace tenon::native
#endif
