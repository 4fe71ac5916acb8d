// Convolution with many narrow groups, as in ResNeXt, whose matrices are too small for the BLAS.

#include <algorithm>

#include "backends/native/conv/kernels.hpp"
#include "backends/native/conv/patches.hpp"
#include "backends/native/team/tasks.hpp"
#include "core/buffer.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/conv/grouped.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

constexpr int block_pixels = addressed_rows(2);
constexpr int64_t band_pixels = 8 * block_pixels;

/// Filters that are computed together: a few whole groups in one vector, or a part of one group.
struct Slice {
  int64_t first_filter;
  int64_t filters;
  int64_t first_channel;
  int64_t channels;
};

/// One slice of a few pixels.
struct SliceBlock {
  Slice slice;
  int64_t taps;
  int64_t group_inputs;
  /// For each lane, where its group starts among the slice's channels.
  const int32_t* group_starts;
  /// [taps, channels of a group, lanes of the slice]
  const float* weight;
  /// [taps, band_pixels]: the pixel of x under each tap, or zeros.
  const float* const* windows;
  float* y;
  int64_t y_stride;
  int64_t pixels;
};

template <int Vectors>
HWY_INLINE void write_block(RegisterTile<block_pixels, Vectors>& sums, const SliceBlock& block) {
  sums.each([&](int i, int v, V sum) HWY_ATTR {
    const int64_t count = std::min(block.slice.filters - v * lanes, lanes);
    if (i < block.pixels && count > 0) store(sum, block.y + i * block.y_stride + v * lanes, count);
  });
}

/// All lanes are of one group, so they multiply the same element of x.
template <int Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_within_group(const SliceBlock& block) {
  RegisterTile<block_pixels, Vectors> sums;
  const float* weight = block.weight;
  const int64_t end = block.slice.first_channel + block.group_inputs;
  for (int64_t tap = 0; tap < block.taps; ++tap) {
    const float* const* const x = block.windows + tap * band_pixels;
    for (int64_t channel = block.slice.first_channel; channel < end; ++channel) {
      sums.add_from_panel([&](int i) HWY_ATTR { return x[i][channel]; }, weight);
      weight += Vectors * lanes;
    }
  }
  write_block(sums, block);
}

/// One vector holds the channels of several groups, from which each lane picks its own group's.
HWY_NOINLINE HWY_FLATTEN void multiply_across_groups(const SliceBlock& block) {
  RegisterTile<block_pixels, 1> sums;
  const float* weight = block.weight;
  for (int64_t tap = 0; tap < block.taps; ++tap) {
    V x[block_pixels];
#pragma GCC unroll 8
    for (int i = 0; i < block_pixels; ++i) {
      const float* const pixel = block.windows[tap * band_pixels + i];
      x[i] = load(pixel + block.slice.first_channel, block.slice.channels);
    }
    auto picks = load(block.group_starts);
    for (int64_t channel = 0; channel < block.group_inputs; ++channel, weight += lanes) {
      const auto order = hn::IndicesFromVec(d, picks);
      sums.add([&](int i) HWY_ATTR { return hn::TableLookupLanes(x[i], order); },
               [&](int) HWY_ATTR { return hn::Load(d, weight); });
      picks = picks + all<int32_t>(1);
    }
  }
  write_block(sums, block);
}

/// A task is a band of pixels times a part of the slices.
class Grouped {
 public:
  Grouped(const Patches& patches, const Activation& activation, int threads)
      : patches_(patches),
        activation_(activation),
        threads_(threads),
        taps_(patches.window.kernel.product()),
        groups_per_slice_(
            std::max<int64_t>(lanes / std::max(patches.group_inputs, patches.group_outputs), 1)),
        width_(patches.group_outputs > lanes ? 2 * lanes : lanes),
        slices_per_group_(ceil_div(patches.group_outputs, width_)),
        slices_(ceil_div(patches.groups, groups_per_slice_) * slices_per_group_),
        bands_(ceil_div(patches.row_count, band_pixels)),
        parts_(static_cast<int>(std::min(ceil_div(int64_t{4} * threads, bands_), slices_))) {
    for (int64_t lane = 0; lane < std::min(groups_per_slice_ * patches.group_outputs, lanes);
         ++lane) {
      group_starts_[lane] =
          static_cast<int32_t>(lane / patches.group_outputs * patches.group_inputs);
    }
  }

  size_t scratch_bytes() const { return threads_ * thread_bytes(); }

  Packing packing() const {
    const auto pack = [*this](const void* weight, void* packed) {
      parallel_for(slices_, grain_for(slice_floats()), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          pack_slice(slice(i), static_cast<const float*>(weight),
                     static_cast<float*>(packed) + i * slice_floats());
        }
      });
    };
    return {Form::of<Grouped>(width_, patches_.groups), slices_ * slice_floats() * sizeof(float),
            pack};
  }

  void operator()(const Buffers& buffers) const {
    Tasks tasks(bands_ * parts_, threads_);
    parallel(threads_, [&](int thread, int /*team*/) {
      std::byte* const own = static_cast<std::byte*>(buffers.scratch) + thread * thread_bytes();
      auto* const windows = reinterpret_cast<const float**>(own);
      auto* const zeros = reinterpret_cast<float*>(windows + taps_ * band_pixels);
      std::fill_n(zeros, patches_.x_channels, 0.0F);
      while (const std::optional<int64_t> task = tasks.next(thread)) {
        const int64_t first = *task % bands_ * band_pixels;
        const Share rows{first, std::min(first + band_pixels, patches_.row_count)};
        find_windows(buffers.in(0), zeros, rows, windows);
        multiply(buffers, rows, share_of(slices_, static_cast<int>(*task / bands_), parts_),
                 windows);
      }
    });
  }

 private:
  int64_t slice_floats() const { return patches_.column_count * width_; }

  size_t thread_bytes() const {
    return round_up(taps_ * band_pixels * sizeof(float*) + patches_.x_channels * sizeof(float),
                    buffer_alignment);
  }

  Slice slice(int64_t index) const {
    const int64_t group = index / slices_per_group_ * groups_per_slice_;
    const int64_t groups = std::min(groups_per_slice_, patches_.groups - group);
    const int64_t before = index % slices_per_group_ * width_;
    return {group * patches_.group_outputs + before,
            std::min(groups * patches_.group_outputs - before, width_),
            group * patches_.group_inputs, groups * patches_.group_inputs};
  }

  void pack_slice(const Slice& slice, const float* weight, float* packed) const {
    const int64_t terms = patches_.column_count;
    std::fill_n(packed, slice_floats(), 0.0F);
    for (int64_t term = 0; term < terms; ++term) {
      float* const to = packed + (term % taps_ * patches_.group_inputs + term / taps_) * width_;
      for (int64_t i = 0; i < slice.filters; ++i)
        to[i] = weight[(slice.first_filter + i) * terms + term];
    }
  }

  void find_windows(const float* x, const float* zeros, Share rows, const float** windows) const {
    std::fill_n(windows, taps_ * band_pixels, zeros);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for_each_tap(patches_, patches_.taps_of(row), [&](int64_t tap, int64_t pixel) {
        windows[tap * band_pixels + row - rows.begin] = x + pixel * patches_.x_channels;
      });
    }
  }

  void multiply(const Buffers& buffers, Share rows, Share slices, const float** windows) const {
    const auto multiply_block = groups_per_slice_ > 1 ? multiply_across_groups
                                : width_ == lanes     ? multiply_within_group<1>
                                                      : multiply_within_group<2>;
    SliceBlock block{.taps = taps_,
                     .group_inputs = patches_.group_inputs,
                     .group_starts = group_starts_.data(),
                     .y_stride = patches_.y_channels};
    for (int64_t i = slices.begin; i < slices.end; ++i) {
      block.slice = slice(i);
      block.weight = buffers.in(1) + i * slice_floats();
      for (int64_t row = rows.begin; row < rows.end; row += block_pixels) {
        block.windows = windows + (row - rows.begin);
        block.y = buffers.out() + row * block.y_stride + block.slice.first_filter;
        block.pixels = rows.end - row;
        multiply_block(block);
      }
    }
    finish_layer(
        buffers, activation_, patches_.y_channels, rows,
        {slice(slices.begin).first_filter, block.slice.first_filter + block.slice.filters});
  }

  Patches patches_;
  Activation activation_;
  int threads_;
  int64_t taps_;
  int64_t groups_per_slice_;
  int64_t width_;
  int64_t slices_per_group_;
  int64_t slices_;
  int64_t bands_;
  int parts_;
  std::array<int32_t, lanes> group_starts_{};
};

}  // namespace

void complete_grouped(const Patches& patches, const Activation& activation, int threads,
                      Kernel& kernel) {
  const Grouped grouped(patches, activation, threads);
  kernel.inputs[1].packing = std::make_shared<const Packing>(grouped.packing());
  kernel.scratch_bytes = grouped.scratch_bytes();
  kernel.run = grouped;
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(complete_grouped);

Kernel prepare_grouped_conv(const Conv& op, const Call& call) {
  // Wider groups make matrices that the BLAS multiplies well.
  constexpr int64_t widest_group = 64;
  const ConvGeometry geometry = op.geometry(call.inputs);
  const Patches patches(geometry);
  decline_unless(
      patches.groups > 1 && !patches.is_depthwise && patches.group_outputs <= widest_group,
      "the grouped kernel is for narrow groups");
  call.require_floats();
  Kernel kernel = channels_last_kernel(call, patches);
  kernel.name = "grouped";
  kernel.inputs[1].desc.layout = Layout::row_major(call.inputs[1].shape);
  // The zeros of the padding would spread a weight's NaN or infinity too far.
  kernel.inputs[1].needs_finite = geometry.has_padding() && !call.relaxed_nan;
  HWY_DYNAMIC_DISPATCH(complete_grouped)
  (patches, op.activation, threads_for(call, geometry.multiply_adds()), kernel);
  return kernel;
}

}  // namespace tenon::native
#endif
