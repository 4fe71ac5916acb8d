#pragma once

#include <array>

#include "backends/native/matmul/gemm.hpp"
#include "core/parallel.hpp"
#include "ops/conv.hpp"

namespace tenon::native {

/// A convolution on channels-last images, seen as a matrix of patches per group: one row for each
/// pixel of y in the whole batch, one column for each tap and, faster, each channel of the group.
struct Patches {
  using Triple = std::array<int64_t, 3>;

  /// The taps of one pixel of y that fall inside x.
  struct Taps {
    Triple first;
    Triple count;
    int64_t x_pixel;  ///< Under the first of them, counted over the whole batch.

    int64_t size() const { return count[0] * count[1] * count[2]; }
  };

  explicit Patches(const ConvGeometry& geometry);

  Taps taps_of(int64_t row) const;
  /// The given rows, with zeros for the padding: in x itself if pointwise, else in `patches`.
  template <class T>
  Operand<T> matrix(const T* x, int64_t group, Share rows, T* patches) const;
  /// If the row has padding, writes its products with `count` filters again, without the zeros.
  template <class T>
  void redo_if_padded(const T* x, int64_t group, int64_t row, const T* filters, int64_t count,
                      T* y) const;
  /// Adds whole rows to the elements that they cover, but only to the pixels in `owned`.
  template <class T>
  void scatter(const T* patches, int64_t group, Share rows, Share owned, T* x) const;

  /// Cuts each image of x along its first spatial axis, for threads that scatter side by side.
  struct Band {
    Share x_pixels;
    Share rows;  ///< All that reach those pixels.
  };
  int bands_per_image(int threads) const;
  Band band(int64_t index, int per_image) const;

  /// How many rows to hold at once: few enough for the cache, enough to pay for reading the weight.
  int64_t rows_per_tile() const;

  Window window;  ///< With three axes, as `input` and `output`.
  Dims input;
  Dims output;
  size_t first_axis;  ///< The first of them that the arrays have.
  int64_t batch;
  int64_t groups;
  int64_t x_channels;
  int64_t y_channels;
  int64_t group_inputs;
  int64_t group_outputs;
  int64_t row_count;
  int64_t column_count;
  /// x is the matrix itself.
  bool is_pointwise;
  /// Each channel is a group with one output.
  bool is_depthwise;
};

/// Calls `visit(tap, x_pixel)` for each tap inside x.
template <class Visit>
[[gnu::always_inline]] inline void for_each_tap(const Patches& patches, const Patches::Taps& taps,
                                                const Visit& visit) {
  const Dims& kernel = patches.window.kernel;
  const Dims& dilation = patches.window.dilation;
  for (int64_t d = 0; d < taps.count[0]; ++d) {
    for (int64_t h = 0; h < taps.count[1]; ++h) {
      const int64_t tap = ((taps.first[0] + d) * kernel[1] + taps.first[1] + h) * kernel[2];
      const int64_t row = (d * dilation[0] * patches.input[1] + h * dilation[1]) * patches.input[2];
      for (int64_t w = 0; w < taps.count[2]; ++w) {
        visit(tap + taps.first[2] + w, taps.x_pixel + row + w * dilation[2]);
      }
    }
  }
}

/// A kernel, yet without `run`, whose arrays are all channels-last: for a weight, that is the order
/// of the patches' columns.
Kernel channels_last_kernel(const Call& call, const Patches& patches);

/// A weight as [taps, channels of a group, filters].
Desc filters_last(const Desc& weight);

/// How kernels want a weight: channels-last, or with the filters last if it is depthwise.
Desc patch_weight(const Desc& weight, const Patches& patches);

}  // namespace tenon::native
