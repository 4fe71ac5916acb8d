#pragma once

// Sizes and views of a two-dimensional convolution, and its division into tiles.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backends/native/conv/winograd/routines.hpp"
#include "core/shapes.hpp"

namespace tenon::native::winograd {

/// Rounds floats up to an odd number of cache lines, a stride that visits every set of a cache.
constexpr int64_t odd_lines(int64_t floats) {
  constexpr int64_t line = line_bytes / sizeof(float);
  return (ceil_div(floats, line) | 1) * line;
}

/// How many input channels of a panel's transformed weights, or of their gradient, stay in L2.
inline constexpr int64_t slab_channels = 64;

/// The numbers from `first` up to, but not including, `end`.
struct Interval {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
  /// One of `parts` nearly equal parts.
  Interval part(int64_t index, int64_t parts) const {
    return {first + size() * index / parts, first + size() * (index + 1) / parts};
  }
};

/// An ungrouped convolution. Padding on the far sides follows from the output's size.
///
/// A stride s is folded into the channels: each s x s square of pixels becomes one pixel, which
/// leaves a convolution of stride 1 with fewer taps.
struct Geometry {
  int64_t batch, in_channels, out_channels;
  int64_t in_height, in_width, out_height, out_width;
  int64_t pad_top, pad_left;
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t dilation = 1;      ///< Only with stride 1.
  DType dtype = DType::f32;  ///< Or bf16: that of the images and filters, but not of the bias.

  int64_t taps() const { return ceil_div(kernel, stride); }
  /// The input channels after folding, ordered by row phase, column phase and channel.
  int64_t depth() const { return in_channels * stride * stride; }
};

/// A batch of images, with strides in elements. `T` is void or const void. Only the source of a
/// fold may have a channel stride other than 1.
template <class T>
struct Images {
  T* data = nullptr;
  int64_t element_bytes = 0;
  int64_t batch_stride = 0, row_stride = 0, pixel_stride = 0, channel_stride = 1;

  T* at(int64_t image, int64_t row, int64_t column, int64_t channel = 0) const {
    using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
    const int64_t offset =
        image * batch_stride + row * row_stride + column * pixel_stride + channel * channel_stride;
    return static_cast<Byte*>(data) + offset * element_bytes;
  }
};

/// Weights [out, in, kernel, kernel] whose taps are dense, in either direction.
template <class T>
struct Filters {
  T* data = nullptr;
  int64_t out_stride = 0, in_stride = 0, row_stride = 0, column_stride = 0;
};

/// The taps that one folded input channel has in the original weights.
struct FoldedTaps {
  int64_t offset;
  int rows, columns;
};

template <class T>
FoldedTaps folded_taps(const Geometry& geometry, const Filters<T>& filters, int64_t channel) {
  const int64_t stride = geometry.stride;
  if (stride == 1) {
    const int taps = static_cast<int>(geometry.kernel);
    return {channel * filters.in_stride, taps, taps};
  }
  const int64_t phase = channel / geometry.in_channels;
  const int64_t row = phase / stride;
  const int64_t column = phase % stride;
  return {channel % geometry.in_channels * filters.in_stride + row * filters.row_stride +
              column * filters.column_stride,
          static_cast<int>(ceil_div(geometry.kernel - row, stride)),
          static_cast<int>(ceil_div(geometry.kernel - column, stride))};
}

/// Numbers the output tiles of a batch by image, row and column. With dilation d, the pixels of a
/// tile lie d apart, and d tiles interleave along each axis.
class Tiling {
 public:
  /// The top left output pixel of a tile, and the distance to its next ones.
  struct Corner {
    int64_t image, row, column, step;
  };

  Tiling(const Geometry& geometry, int tile)
      : tile_(tile),
        step_(geometry.dilation),
        rows_(count_along(geometry.out_height)),
        columns_(count_along(geometry.out_width)),
        count_(geometry.batch * rows_ * columns_) {}

  int64_t count() const { return count_; }
  int64_t tile() const { return tile_; }
  int64_t step() const { return step_; }
  Corner corner(int64_t index) const {
    return {index / (rows_ * columns_), start(index / columns_ % rows_), start(index % columns_),
            step_};
  }

  /// How many pixels `tiles` tiles in a line have between position `first` and `end`.
  int64_t pixels(int64_t first, int64_t end, int64_t tiles = 1) const {
    return std::min(tiles * tile_, step_ == 1 ? end - first : ceil_div(end - first, step_));
  }

  /// Calls `visit(corner, count)` for each run of `tiles` that lie side by side.
  template <class Visit>
  void for_each_strip(Interval tiles, const Visit& visit) const {
    while (tiles.size() > 0) {
      const int64_t count =
          step_ > 1 ? 1 : std::min(tiles.size(), columns_ - tiles.first % columns_);
      visit(corner(tiles.first), count);
      tiles.first += count;
    }
  }

 private:
  int64_t count_along(int64_t size) const {
    const int64_t period = step_ * tile_;
    return size / period * step_ + std::min(size % period, step_);
  }

  int64_t start(int64_t index) const {
    return step_ == 1 ? index * tile_ : index / step_ * step_ * tile_ + index % step_;
  }

  int64_t tile_, step_, rows_, columns_, count_;
};

/// Images that are surrounded by zeros.
struct PaddedImages {
  Images<const void> images;
  int64_t height, width, pad_top = 0, pad_left = 0;

  /// Points `pixels` at the square of `side` x `side` from `corner`, and at `zeros` outside.
  void square(const Tiling::Corner& corner, int side, const void* zeros,
              const void** pixels) const {
    const int64_t top = corner.row - pad_top;
    const int64_t left = corner.column - pad_left;
    for (int64_t row = top; row < top + side * corner.step; row += corner.step) {
      for (int64_t column = left; column < left + side * corner.step; column += corner.step) {
        const bool inside = row >= 0 && row < height && column >= 0 && column < width;
        *pixels++ = inside ? images.at(corner.image, row, column) : zeros;
      }
    }
  }
};

}  // namespace tenon::native::winograd
