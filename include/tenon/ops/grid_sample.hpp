#pragma once

#include "tenon/ops/resize.hpp"

namespace tenon {

/// What a point outside the image reads.
enum class GridPadding : uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::linear;
  GridPadding padding_mode = GridPadding::zeros;
  /// -1 and 1 are the centres of the corner pixels rather than their outer edges.
  bool align_corners = false;
};

/// Samples x [N, C, spatial...] at the points of grid [N, points..., axes], which gives
/// [N, C, points...], for one to three spatial axes. A point lists its coordinates from the last
/// axis to the first, each from -1 to 1 across the image; one that is not finite gives NaN.
TENON_API NDArray grid_sample(const NDArray& x, const NDArray& grid,
                              const GridSampleOptions& options = {}, const Output& out = {});

}  // namespace tenon
