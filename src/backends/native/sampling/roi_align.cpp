#include "ops/roi_align.hpp"

#include <cmath>

#include "backends/native/movement/layouts.hpp"
#include "backends/native/sampling/images.hpp"
#include "backends/native/sampling/taps.hpp"
#include "backends/native/simd/reals.hpp"

namespace tenon::native {
namespace {

/// Hands over the corners of a bin in batches, of which there is at least one.
template <class Use>
void for_each_batch(const AlignedRegion& region, int64_t bin, int64_t channels, const Use& use) {
  std::array<Tap, 64> taps;
  size_t count = 0;
  region.for_each_corner(bin, [&](int64_t pixel, double weight) {
    if (count == taps.size()) use(Taps(taps.data(), std::exchange(count, 0)));
    taps[count++] = {pixel * channels, weight};
  });
  use(Taps(taps.data(), count));
}

/// Calls `use(channel, tap)` for each of `count` channels whose maximum is a corner, not a zero.
template <class T, class Use>
void for_each_maximum(const AlignedRegion& region, int64_t bin, int64_t channels, const T* x,
                      int64_t count, const Use& use) {
  constexpr int64_t tile = 64;
  for (int64_t first = 0; first < count; first += tile) {
    const int64_t size = std::min(tile, count - first);
    std::array<double, tile> best{};
    std::array<Tap, tile> taps{};
    bool found = false;
    const bool has_zeros = region.for_each_corner(bin, [&](int64_t pixel, double weight) {
      for (int64_t i = 0; i < size; ++i) {
        const double value = weight * x[pixel * channels + first + i];
        if (found && !(value > best[i]) && !std::isnan(value)) continue;
        best[i] = value;
        taps[i] = {pixel * channels + first + i, weight};
      }
      found = true;
    });
    for (int64_t i = 0; i < size && found; ++i) {
      if (!(has_zeros && best[i] < 0)) use(first + i, taps[i]);
    }
  }
}

template <class T>
struct Aligner {
  Aligner(const RoiAlignOptions& given, DescSpan in)
      : options(given), shape(in[0].shape), index_dtype(in[2].dtype), regions(in[2].size()) {}

  AlignedRegion region_at(const Buffers& buffers, int64_t index) const {
    const T* corners = buffers.in<T>(1) + 4 * index;
    return {{corners[0], corners[1], corners[2], corners[3]},
            read_index(buffers.inputs[2], index_dtype, index),
            shape,
            options};
  }

  void check_regions(const Buffers& buffers) const {
    for (int64_t index = 0; index < regions; ++index) region_at(buffers, index);
  }

  void pool(const AlignedRegion& region, int64_t bin, const T* x, T* y) const {
    if (options.pooling == RoiPooling::max) {
      std::fill_n(y, channels, T{0});
      for_each_maximum(region, bin, channels, x, channels, [&](int64_t channel, const Tap& tap) {
        y[channel] = static_cast<T>(tap.weight * x[tap.offset]);
      });
      return;
    }
    bool started = false;
    for_each_batch(region, bin, channels, [&](Taps taps) {
      loops.blend(taps, x, y, channels, std::exchange(started, true));
    });
  }

  void unpool(const AlignedRegion& region, int64_t bin, const T* x, const T* dy, T* dx,
              int64_t count) const {
    if (options.pooling == RoiPooling::average) {
      return for_each_batch(region, bin, channels,
                            [&](Taps taps) { loops.spread(taps, dy, dx, count); });
    }
    for_each_maximum(region, bin, channels, x, count, [&](int64_t channel, const Tap& tap) {
      dx[tap.offset] += static_cast<T>(tap.weight * dy[channel]);
    });
  }

  void forward(const Buffers& buffers) const {
    check_regions(buffers);
    parallel_for(regions, grain_for(16 * bins * channels), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const AlignedRegion region = region_at(buffers, index);
        for (int64_t bin = 0; bin < bins; ++bin) {
          pool(region, bin, buffers.in<T>(0) + region.image() * pixels * channels,
               buffers.out<T>() + (index * bins + bin) * channels);
        }
      }
    });
  }

  void backward(const Buffers& all) const {
    const Buffers buffers = all.after_dy();
    check_regions(buffers);
    accumulate_in_ranges(
        buffers.out<T>(), shape[0], pixels, channels, [&](const ChannelRange& range) {
          const int64_t start = range.image * pixels * channels + range.first;
          for (int64_t index = 0; index < regions; ++index) {
            const AlignedRegion region = region_at(buffers, index);
            for (int64_t bin = 0; bin < bins && region.image() == range.image; ++bin) {
              const T* dy = all.in<T>(0) + (index * bins + bin) * channels + range.first;
              unpool(region, bin, buffers.in<T>(0) + start, dy, buffers.out<T>() + start,
                     range.count);
            }
          }
        });
  }

  RoiAlignOptions options;
  Shape shape;
  DType index_dtype;
  int64_t regions;
  int64_t channels = shape[1];
  int64_t pixels = shape[2] * shape[3];
  int64_t bins = options.size.product();
  TapLoops<T> loops = tap_loops<T>();
};

template <class Op, class T>
Kernel prepare_aligned(const Op& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("roi_align");
  for (KernelInput& input : kernel.inputs) make_channels_last(input.desc);
  make_channels_last(kernel.outputs[0].desc);
  kernel.run = [job =
                    Aligner<T>(op.options, DescSpan(call.inputs).last(3))](const Buffers& buffers) {
    if constexpr (std::is_same_v<Op, RoiAlign>)
      job.forward(buffers);
    else
      job.backward(buffers);
  };
  return kernel;
}

}  // namespace

void implement_roi_align(Registry& registry) {
  offer_for_reals<prepare_aligned<RoiAlign, float>, prepare_aligned<RoiAlign, double>>(registry);
  offer_for_reals<prepare_aligned<RoiAlignBackward, float>,
                  prepare_aligned<RoiAlignBackward, double>>(registry);
}

}  // namespace tenon::native
