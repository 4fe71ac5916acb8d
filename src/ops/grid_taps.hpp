#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tenon/ops/grid_sample.hpp"

// Which pixels a point of a grid reads. It is worked out in double for every dtype, so that all
// kernels break a tie alike.

namespace tenon {

/// Pixels per unit of a coordinate.
inline double grid_scale(int64_t pixels, const GridSampleOptions& options) {
  return static_cast<double>(options.align_corners ? pixels - 1 : pixels) / 2;
}

/// Where a coordinate lies along an axis, with the pixels' centres at whole numbers.
inline double grid_position(double coordinate, int64_t pixels, const GridSampleOptions& options) {
  return (coordinate + 1) * grid_scale(pixels, options) - (options.align_corners ? 0 : 0.5);
}

/// The pixels that one coordinate reads along one axis.
class AxisTaps {
 public:
  struct Tap {
    int64_t pixel;
    double weight;
    double slope;  ///< Of the weight, against the coordinate.
  };

  /// For an axis that the image lacks.
  AxisTaps() { taps_[count_++] = {0, 1, 0}; }
  AxisTaps(double coordinate, int64_t pixels, const GridSampleOptions& options)
      : last_(static_cast<double>(pixels - 1)),
        margin_(options.align_corners ? 0 : 0.5),
        padding_(options.padding_mode) {
    const double at = grid_position(coordinate, pixels, options);
    if (!std::isfinite(at)) {
      constexpr double nan = std::numeric_limits<double>::quiet_NaN();
      taps_[count_++] = {0, nan, nan};
    } else if (options.mode == Interpolation::nearest) {
      add(std::nearbyint(padded(at)), 1, 0);
    } else {
      const double below = std::floor(at);
      if (options.mode == Interpolation::linear)
        add_linear(below, at - below);
      else
        add_cubic(below, at - below);
    }
  }

  const Tap* begin() const { return taps_.data(); }
  const Tap* end() const { return taps_.data() + count_; }

 private:
  /// Pixels per unit of the coordinate.
  double scale() const { return last_ / 2 + margin_; }

  double padded(double at) const {
    if (padding_ == GridPadding::zeros || (at >= 0 && at <= last_)) return at;
    if (padding_ == GridPadding::reflection && last_ > 0) {
      const double period = 4 * scale();
      const double phase = std::fmod(std::abs(at + margin_), period);
      at = std::min(phase, period - phase) - margin_;
    }
    return std::clamp(at, 0.0, last_);
  }

  void add(double at, double weight, double slope) {
    at = padded(at);
    if (at >= 0 && at <= last_)
      taps_[count_++] = {static_cast<int64_t>(at), weight, slope * scale()};
  }

  void add_linear(double below, double fraction) {
    add(below, 1 - fraction, -1);
    add(below + 1, fraction, 1);
  }

  /// Keys' cubic convolution, with the coefficient that PyTorch and ONNX use.
  void add_cubic(double below, double fraction) {
    constexpr double a = -0.75;
    for (int offset = -1; offset <= 2; ++offset) {
      const double t = std::abs(fraction - offset);
      const bool is_near = offset == 0 || offset == 1;
      const double weight =
          is_near ? ((a + 2) * t - (a + 3)) * t * t + 1 : a * (((t - 5) * t + 8) * t - 4);
      const double slope =
          is_near ? (3 * (a + 2) * t - 2 * (a + 3)) * t : a * ((3 * t - 10) * t + 8);
      add(below + offset, weight, offset > 0 ? -slope : slope);
    }
  }

  double last_ = 0;
  double margin_ = 0;
  GridPadding padding_ = GridPadding::zeros;
  std::array<Tap, 4> taps_;
  size_t count_ = 0;
};

/// A pixel of an image, counted in row-major order, with its weight in a sample.
struct GridTap {
  int64_t pixel;
  double weight;
  std::array<double, 3> slopes;  ///< Of the weight, against each coordinate.
};

inline constexpr size_t most_grid_taps = 64;

/// Calls `visit(GridTap)` for each pixel that `point` reads from an image of up to three `sizes`.
template <class T, class Visit>
void for_each_tap(const T* point, const Dims& sizes, const GridSampleOptions& options,
                  const Visit& visit) {
  const size_t rank = sizes.size();
  const int64_t width = sizes[rank - 1];
  const int64_t height = rank > 1 ? sizes[rank - 2] : 1;
  const AxisTaps columns(point[0], width, options);
  const AxisTaps rows = rank > 1 ? AxisTaps(point[1], height, options) : AxisTaps();
  const AxisTaps planes = rank > 2 ? AxisTaps(point[2], sizes[0], options) : AxisTaps();
  for (const AxisTaps::Tap& z : planes) {
    for (const AxisTaps::Tap& y : rows) {
      for (const AxisTaps::Tap& x : columns) {
        visit(GridTap{(z.pixel * height + y.pixel) * width + x.pixel,
                      z.weight * y.weight * x.weight,
                      {z.weight * y.weight * x.slope, z.weight * y.slope * x.weight,
                       z.slope * y.weight * x.weight}});
      }
    }
  }
}

}  // namespace tenon
