#pragma once

#include <string_view>

#include "tenon/dims.hpp"

namespace tenon {

/// A window that slides over the spatial axes, as in convolution and pooling. Every list has one
/// value per axis.
struct Window {
  Dims kernel;
  Dims stride;
  Dims padding;
  Dims padding_end;
  Dims dilation;

  /// Fills in defaults, repeats single values, and throws on values out of range.
  static Window make(const Dims& kernel, const Dims& stride, const Dims& padding,
                     const Dims& padding_end, const Dims& dilation);

  size_t rank() const { return kernel.size(); }
  /// The positions from its first tap to its last along `axis`.
  int64_t reach(size_t axis) const;
  /// The input position under `tap` at output position `at`; outside the input in the padding.
  int64_t position(size_t axis, int64_t at, int64_t tap) const {
    return at * stride[axis] - padding[axis] + tap * dilation[axis];
  }
  /// The whole windows that fit along each axis of `input`; throws if there is none.
  Dims output_size(const Dims& input) const;
  /// The same window with leading axes of size 1, so that one loop nest serves every rank.
  Window as_3d() const;
};

/// One value per axis from none, one or `rank` values, each at least `least`.
Dims per_axis(const Dims& values, size_t rank, int64_t fallback, int64_t least,
              std::string_view name);

/// Spatial sizes with leading 1s up to three axes.
Dims as_3d(const Dims& sizes, int64_t fill = 1);

}  // namespace tenon
