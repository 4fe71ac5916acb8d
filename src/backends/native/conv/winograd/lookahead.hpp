#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/native/conv/winograd/geometry.hpp"

namespace tenon::native::winograd {

/// Pixels that the next transforms will touch, dealt out to the products that come before them.
/// A transform on its own would wait for memory, which a product leaves idle.
class Lookahead {
 public:
  /// Adds the squares of `side` pixels that `tiles` cover, unless most of their bytes are foreign.
  void add(const PaddedImages& source, int64_t channels, const Tiling& tiling, Interval tiles,
           int side) {
    if (tiling.step() > 1 || source.images.pixel_stride > 2 * channels) return;
    tiling.for_each_strip(tiles, [&](const Tiling::Corner& corner, int64_t count) {
      const int64_t top = corner.row - source.pad_top;
      const int64_t left = std::max<int64_t>(corner.column - source.pad_left, 0);
      const int64_t last = corner.column + (count - 1) * tiling.tile() - source.pad_left;
      const int64_t width = std::min(last + side, source.width) - left;
      const int64_t bottom = width > 0 ? std::min(top + side, source.height) : 0;
      for (int64_t row = std::max<int64_t>(top, 0); row < bottom; ++row) {
        append(static_cast<const std::byte*>(source.images.at(corner.image, row, left)),
               width * source.images.pixel_stride * source.images.element_bytes);
      }
    });
  }

  /// Spreads what was added over `products` products, each of `vectors` vectors of depth.
  void deal(int64_t products, int64_t vectors) {
    // Each run may leave part of a product's share unused.
    const int64_t steps = std::max<int64_t>(products - count_, products / 2 + 1) * vectors;
    lines_per_vector_ = std::min(ceil_div(bytes_, line_bytes * steps), max_lines_per_vector);
    share_ = lines_per_vector_ * vectors * line_bytes;
  }

  /// Gives `product` its share.
  void assign(Product& product) {
    if (next_ == count_) return;
    Run& run = runs_[next_];
    product.extra = run.data;
    product.extra_lines = lines_per_vector_;
    run.bytes -= share_;
    if (run.bytes > 0) {
      run.data += share_;
    } else {
      ++next_;
    }
  }

 private:
  struct Run {
    const std::byte* data;
    int64_t bytes;
  };

  static constexpr int64_t max_lines_per_vector = 16;

  void append(const std::byte* data, int64_t bytes) {
    if (count_ > 0 && runs_[count_ - 1].data + runs_[count_ - 1].bytes == data) {
      runs_[count_ - 1].bytes += bytes;
    } else if (count_ < std::ssize(runs_)) {
      runs_[count_++] = {data, bytes};
    } else {
      return;
    }
    bytes_ += bytes;
  }

  std::array<Run, 64> runs_;
  int64_t count_ = 0, next_ = 0, bytes_ = 0, lines_per_vector_ = 0, share_ = 0;
};

}  // namespace tenon::native::winograd
