#pragma once

#include <algorithm>

#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

inline void make_channels_last(Desc& desc) { desc.layout = Layout::channels_last(desc.shape); }

/// Some channels of one image.
struct ChannelRange {
  int64_t image;
  int64_t first;
  int64_t count;
};

/// Splits the gradient of channels-last images among the threads, so that no two add to the same
/// element. Each range is zeroed and then handed to `accumulate`.
template <class T>
void accumulate_in_ranges(T* dx, int64_t images, int64_t pixels, int64_t channels,
                          FunctionRef<void(const ChannelRange&)> accumulate) {
  constexpr int64_t cache_line = 16;
  const int64_t size =
      round_up(ceil_div(channels, ceil_div(available_threads(), images)), cache_line);
  const int64_t ranges = ceil_div(channels, size);
  parallel_for(images * ranges, grain_for(8 * pixels * size), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % ranges * size;
      const ChannelRange range{item / ranges, first, std::min(size, channels - first)};
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        std::fill_n(dx + (range.image * pixels + pixel) * channels + first, range.count, T{0});
      }
      accumulate(range);
    }
  });
}

}  // namespace tenon::native
