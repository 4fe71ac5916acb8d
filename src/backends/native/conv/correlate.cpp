#include "backends/native/conv/correlate.hpp"

#include <algorithm>

#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/conv/correlate.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include "backends/native/matmul/tile-inl.hpp"

// The unit of work is a block of sums that fits the registers: a panel of filters times a few
// channels under one tap. Each thread takes its blocks through one tile of pixels after another.

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

template <class T>
constexpr int64_t panel_filters = widest_panel * lanes_of<T>;
constexpr int block_channels = rows_in_registers(widest_panel);
constexpr int64_t tile_pixels = 128;
static_assert(tile_pixels * panel_filters<float> <= correlate_scratch);

/// Pixels of y that follow each other along the last axis.
struct Line {
  int64_t first_row;  ///< Within the tile.
  int64_t count;
  int64_t image;
  Patches::Triple starts;  ///< Of the first one's window in x.
};

/// The part of a line whose tap is inside x.
template <class T>
struct TapRun {
  const T* x;
  const T* y;
  int64_t count;
};

template <class T>
struct SumBlock {
  const TapRun<T>* runs;
  const TapRun<T>* runs_end;
  int64_t x_step;
  int64_t channel;
  T* sums;
  int64_t sums_stride;
  int64_t filters;
};

template <int Channels, class T>
HWY_NOINLINE HWY_FLATTEN void add_block(const SumBlock<T>& block) {
  RegisterTile<Channels, widest_panel, T> sums;
  for (const TapRun<T>* run = block.runs; run != block.runs_end; ++run) {
    const T* x = run->x + block.channel;
    const T* y = run->y;
    const T* end = y + run->count * panel_filters<T>;
    do {
      sums.add_from_panel([&](int i) HWY_ATTR { return x[i]; }, y);
      x += block.x_step;
      y += panel_filters<T>;
    } while (y != end);
  }
  HWY_ALIGN T results[Channels][panel_filters<T>];
  sums.each([&](int i, int v, VecOf<T> sum) HWY_ATTR { store(sum, results[i] + v * lanes_of<T>); });
  for (int channel = 0; channel < Channels; ++channel) {
    T* to = block.sums + channel * block.sums_stride;
    for_vectors<T>(block.filters, [&](int64_t i, int64_t count) HWY_ATTR {
      store(load(to + i, count) + load(results[channel] + i), to + i, count);
    });
  }
}

template <class T>
class PixelTile {
 public:
  PixelTile(const Patches& patches, int64_t first_row, int64_t end_row, T* panel)
      : patches_(patches),
        first_row_(first_row),
        rows_(std::min(tile_pixels, end_row - first_row)),
        panel_(panel) {
    for (int64_t row = 0; row < rows_; row += lines_[line_count_++].count) {
      Line& line = lines_[line_count_];
      line = {row, rows_ - row, first_row + row, {}};
      line.count = std::min(line.count, patches.output[2] - line.image % patches.output[2]);
      for (size_t axis = 3; axis-- > 0;) {
        line.starts[axis] = patches.window.position(axis, line.image % patches.output[axis], 0);
        line.image /= patches.output[axis];
      }
    }
  }

  void pack(const T* y, int64_t filters) const {
    for (int64_t row = 0; row < rows_; ++row) {
      const T* from = y + (first_row_ + row) * patches_.y_channels;
      for (int64_t i = 0; i < panel_filters<T>; i += lanes_of<T>) {
        const auto values =
            i < filters ? load(from + i, std::min(filters - i, lanes_of<T>)) : all<T>(0);
        hn::Store(values, TagOf<T>(), panel_ + row * panel_filters<T> + i);
      }
    }
  }

  /// Writes the runs of one tap, and returns their end.
  TapRun<T>* find_runs(const T* x, int64_t tap, TapRun<T>* runs) const {
    const Window& window = patches_.window;
    const Dims& input = patches_.input;
    const int64_t stride = window.stride[2];
    Patches::Triple shift{};
    for (size_t axis = 3; axis-- > 0; tap /= window.kernel[axis]) {
      shift[axis] = tap % window.kernel[axis] * window.dilation[axis];
    }
    for (const Line& line : std::span(lines_, line_count_)) {
      const int64_t depth = line.starts[0] + shift[0];
      const int64_t height = line.starts[1] + shift[1];
      const int64_t width = line.starts[2] + shift[2];
      if (depth < 0 || depth >= input[0] || height < 0 || height >= input[1]) continue;
      const int64_t first = width < 0 ? ceil_div(-width, stride) : 0;
      const int64_t end =
          std::min(line.count, ceil_div(std::max<int64_t>(input[2] - width, 0), stride));
      if (first >= end) continue;
      const int64_t x_line = (line.image * input[0] + depth) * input[1] + height;
      *runs++ = {x + (x_line * input[2] + width + first * stride) * patches_.x_channels,
                 panel_ + (line.first_row + first) * panel_filters<T>, end - first};
    }
    return runs;
  }

 private:
  const Patches& patches_;
  int64_t first_row_;
  int64_t rows_;
  T* panel_;
  size_t line_count_ = 0;
  Line lines_[tile_pixels];
};

}  // namespace

template <class T>
void correlate_share(const Patches& patches, Share rows, const T* x, const T* y, T* sums,
                     T* scratch, int thread, int team) {
  static constexpr auto by_channels =
      table_of<block_channels>([]<int N>() { return add_block<N + 1, T>; });
  const int64_t channels = patches.group_inputs;
  const int64_t taps = patches.window.kernel.product();
  const int64_t panels = ceil_div(patches.group_outputs, panel_filters<T>);
  const int64_t blocks = ceil_div(channels, block_channels);
  const Share own = share_of(patches.groups * panels * taps * blocks, thread, team);
  TapRun<T> runs[tile_pixels];
  for (int64_t first_row = rows.begin; first_row < rows.end; first_row += tile_pixels) {
    const PixelTile<T> tile(patches, first_row, rows.end, scratch);
    for (int64_t task = own.begin; task < own.end;) {
      const int64_t tap = task / blocks % taps;
      const int64_t panel = task / blocks / taps;
      const int64_t group = panel / panels;
      const int64_t within_group = panel % panels * panel_filters<T>;
      const int64_t filter = group * patches.group_outputs + within_group;
      const int64_t filters = std::min(panel_filters<T>, patches.group_outputs - within_group);
      if (task == own.begin || tap == 0) tile.pack(y + filter, filters);
      const TapRun<T>* runs_end = tile.find_runs(x + group * channels, tap, runs);
      for (int64_t channel = task % blocks * block_channels; channel < channels && task < own.end;
           channel += block_channels, ++task) {
        by_channels[std::min<int64_t>(block_channels, channels - channel) - 1](
            {runs, runs_end, patches.window.stride[2] * patches.x_channels, channel,
             sums + (tap * channels + channel) * patches.y_channels + filter, patches.y_channels,
             filters});
      }
    }
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
void correlate(const Patches& patches, Share rows, const T* x, const T* y, T* sums, T* scratch,
               int thread, int team) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(correlate_share<T>)(patches, rows, x, y, sums, scratch, thread,
                                                        team);
}

template void correlate(const Patches&, Share, const float*, const float*, float*, float*, int,
                        int);
template void correlate(const Patches&, Share, const double*, const double*, double*, double*, int,
                        int);

}  // namespace tenon::native
#endif
