#pragma once

#include <vector>

#include "tenon/ndarray.hpp"

namespace tenon {

enum class Interpolation : uint8_t { nearest, linear, cubic };

/// Where output position i lies on an input axis of n elements that becomes one of m.
enum class Coordinates : uint8_t {
  automatic,             ///< As PyTorch: `asymmetric` for nearest, else `half_pixel`.
  half_pixel,            ///< (i + 0.5) / scale - 0.5
  half_pixel_symmetric,  ///< The same, moved so that the two axes share their centre.
  pytorch_half_pixel,    ///< As `half_pixel`, but 0 if m is 1.
  asymmetric,            ///< i / scale
  align_corners,         ///< i * (n - 1) / (m - 1)
  tf_half_pixel,         ///< (i + 0.5) / scale; PyTorch's "nearest-exact".
  crop,                  ///< Evenly from `crop.start * (n - 1)` to `crop.end * (n - 1)`.
};

/// How nearest interpolation makes an index of a position.
enum class NearestRounding : uint8_t { floor, ceil, half_down, half_up };

/// The region that Coordinates::crop takes, with one fraction per resized axis.
struct CropRegion {
  std::vector<double> start = {};
  std::vector<double> end = {};
  double fill = 0;  ///< The result where a position is outside the input.
};

/// `size` and `scale` have one value per resized axis, or one for all. Give either, or both to
/// round n * scale another way.
struct ResizeOptions {
  Dims size = {};                  ///< floor(n * scale) by default.
  std::vector<double> scale = {};  ///< size / n by default.
  Interpolation mode = Interpolation::nearest;
  Coordinates coordinates = Coordinates::automatic;
  NearestRounding rounding = NearestRounding::floor;
  Dims axes = {};                    ///< By default the spatial axes, which are those from 2 on.
  bool antialias = false;            ///< Widens a linear or cubic filter when shrinking.
  bool exclude_outside = false;      ///< Drops taps outside the input, in place of using its edge.
  double cubic_coefficient = -0.75;  ///< The filter's slope at distance 1.
  CropRegion crop = {};
};

/// Interpolates x [N, C, spatial...] to other sizes; any dtype if nearest, else a floating one.
TENON_API NDArray resize(const NDArray& x, const ResizeOptions& options, const Output& out = {});

/// Resizes every spatial axis of x [N, C, spatial...] by `scale`.
TENON_API NDArray upsample(const NDArray& x, double scale,
                           Interpolation mode = Interpolation::nearest, const Output& out = {});

/// The gradient of an input of `x_shape`, from dy, that of its resized form.
TENON_API NDArray resize_backward(const NDArray& dy, const Shape& x_shape,
                                  const ResizeOptions& options, const Output& out = {});

}  // namespace tenon
