#pragma once

#include "ops/resize.hpp"
#include "tenon/ops/grid_sample.hpp"

namespace tenon {

constexpr NameList names_of(GridPadding /*unused*/) { return "zeros border reflection"; }

/// The sizes of a call of grid_sample.
struct GridGeometry {
  GridGeometry(const Shape& x, const Shape& grid);

  int64_t images;
  int64_t channels;
  Dims sizes;  ///< Of an image.
  int64_t axes;
  int64_t pixels;  ///< Per image.
  int64_t points;
};

struct GridSample {
  static constexpr OpNames names{"grid_sample", "x grid", "y", "mode padding_mode align_corners",
                                 "x grid"};
  GridSampleOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct GridSampleBackward {
  static constexpr OpNames names{"grid_sample_backward", "dy x grid", "dx dgrid",
                                 "mode padding_mode align_corners"};
  GridSampleOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
