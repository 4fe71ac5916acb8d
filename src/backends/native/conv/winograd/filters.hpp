#pragma once

#include <cstdint>

#include "backends/native/conv/winograd/geometry.hpp"

namespace tenon::native::winograd {

/// Transforms weights to [panel][point][depth][channel of the panel], the order they are read in.
class FilterTransform {
 public:
  FilterTransform(const Geometry& geometry, Variant variant, const Routines& routines);

  int64_t panels() const { return ceil_div(geometry_.out_channels, width_); }
  int64_t point_stride() const { return point_stride_; }
  int64_t panel_floats() const { return points_ * point_stride_; }
  int64_t floats() const { return panels() * panel_floats(); }

  /// Writes these input channels of one panel as [point][channel][channel of the panel].
  void transform(const Filters<const void>& filters, int64_t panel, Interval channels, float* to,
                 int64_t point_stride) const;
  void all_panels(const Filters<const void>& filters, float* to, int threads) const;

 private:
  Geometry geometry_;
  const Transforms* transforms_;
  int64_t width_, points_, point_stride_;
};

/// The weights with which a convolution of stride 1 takes its output's gradient to its input's.
Filters<const void> flipped_and_transposed(const Filters<const void>& filters,
                                           const Geometry& geometry);

/// The sizes of that convolution.
Geometry transposed(const Geometry& geometry);

}  // namespace tenon::native::winograd
