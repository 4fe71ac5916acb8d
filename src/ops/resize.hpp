#pragma once

#include "ops/resize_geometry.hpp"
#include "runtime/operator/op.hpp"

namespace tenon {

constexpr NameList names_of(Interpolation /*unused*/) { return "nearest linear cubic"; }
constexpr NameList names_of(NearestRounding /*unused*/) { return "floor ceil half_down half_up"; }
constexpr NameList names_of(Coordinates /*unused*/) {
  return "automatic half_pixel half_pixel_symmetric pytorch_half_pixel asymmetric align_corners "
         "tf_half_pixel crop";
}

struct Resize {
  static constexpr OpNames names{"resize", "x", "y",
                                 "size scale mode coordinates rounding axes antialias "
                                 "exclude_outside cubic_coefficient crop_start crop_end crop_fill"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};
  ResizeOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct ResizeBackward {
  static constexpr OpNames names{"resize_backward", "dy", "dx",
                                 "x_shape size scale mode coordinates rounding axes antialias "
                                 "exclude_outside cubic_coefficient crop_start crop_end crop_fill"};
  Shape x_shape;
  ResizeOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
