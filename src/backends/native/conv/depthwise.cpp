#include "backends/native/conv/depthwise.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/conv/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

/// `Pixels` neighbours along the last axis that all have the same taps.
template <int Pixels>
void convolve_pixels(const Patches& patches, const Patches::Taps& taps, const float* x,
                     const float* weight, float* y) {
  const Floats d;
  const int64_t channels = patches.x_channels;
  const int64_t step = patches.window.stride[2] * channels;
  const int64_t lanes = hn::Lanes(d);
  const auto convolve = [&](int64_t channel, int64_t count) HWY_ATTR {
    hn::Vec<Floats> sums[Pixels];
    for (auto& sum : sums) sum = hn::Zero(d);
    for_each_tap(patches, taps, [&](int64_t tap, int64_t pixel) HWY_ATTR {
      const auto factor = hn::LoadN(d, weight + tap * channels + channel, count);
      const float* from = x + pixel * channels + channel;
      for (int i = 0; i < Pixels; ++i) {
        sums[i] = hn::MulAdd(hn::LoadN(d, from + i * step, count), factor, sums[i]);
      }
    });
    for (int i = 0; i < Pixels; ++i) hn::StoreN(sums[i], d, y + i * channels + channel, count);
  };
  int64_t channel = 0;
  for (; channel + lanes <= channels; channel += lanes) convolve(channel, lanes);
  if (channel < channels) convolve(channel, channels - channel);
}

HWY_INLINE void add_products(const float* HWY_RESTRICT a, const float* HWY_RESTRICT b,
                             int64_t count, float* HWY_RESTRICT sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

}  // namespace

HWY_FLATTEN void forward_rows(const Patches& patches, Share rows, const float* x,
                              const float* weight, float* y) {
  const Window& window = patches.window;
  // The pixels of a line before this one have no tap beyond its end.
  const int64_t room = patches.input[2] + window.padding[2] - window.reach(2);
  const int64_t whole_end = room < 0 ? 0 : std::min(room / window.stride[2] + 1, patches.output[2]);
  for (int64_t row = rows.begin; row < rows.end;) {
    const Patches::Taps taps = patches.taps_of(row);
    const bool is_whole = taps.count[2] == window.kernel[2];
    const int64_t alike =
        is_whole ? std::min(whole_end - row % patches.output[2], rows.end - row) : 1;
    float* to = y + row * patches.y_channels;
    if (alike >= 8)
      convolve_pixels<8>(patches, taps, x, weight, to);
    else if (alike >= 4)
      convolve_pixels<4>(patches, taps, x, weight, to);
    else
      convolve_pixels<1>(patches, taps, x, weight, to);
    row += alike >= 8 ? 8 : (alike >= 4 ? 4 : 1);
  }
}

void transposed_rows(const Patches& patches, const Patches::Band& band, const float* y,
                     const float* weight, float* x) {
  const int64_t channels = patches.x_channels;
  for (int64_t row = band.rows.begin; row < band.rows.end; ++row) {
    for_each_tap(patches, patches.taps_of(row), [&](int64_t tap, int64_t pixel) HWY_ATTR {
      if (pixel < band.x_pixels.begin || pixel >= band.x_pixels.end) return;
      add_products(y + row * channels, weight + tap * channels, channels, x + pixel * channels);
    });
  }
}

void correlate_rows(const Patches& patches, Share rows, const float* x, const float* y,
                    float* weight) {
  const int64_t channels = patches.x_channels;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_each_tap(patches, patches.taps_of(row), [&](int64_t tap, int64_t pixel) HWY_ATTR {
      add_products(y + row * channels, x + pixel * channels, channels, weight + tap * channels);
    });
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(forward_rows);
HWY_EXPORT(transposed_rows);
HWY_EXPORT(correlate_rows);

void depthwise_forward(const Patches& patches, Share rows, const float* x, const float* weight,
                       float* y) {
  HWY_DYNAMIC_DISPATCH(forward_rows)(patches, rows, x, weight, y);
}

void depthwise_transposed(const Patches& patches, const Patches::Band& band, const float* y,
                          const float* weight, float* x) {
  HWY_DYNAMIC_DISPATCH(transposed_rows)(patches, band, y, weight, x);
}

void depthwise_correlate(const Patches& patches, Share rows, const float* x, const float* y,
                         float* weight) {
  HWY_DYNAMIC_DISPATCH(correlate_rows)(patches, rows, x, y, weight);
}

}  // namespace tenon::native
#endif
