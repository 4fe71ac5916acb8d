#pragma once

#include <array>

#include "core/function_ref.hpp"
#include "runtime/operator/op.hpp"
#include "tenon/ops/detection.hpp"

namespace tenon {

constexpr NameList names_of(RoiPooling /*unused*/) { return "average max"; }

/// One region of a call of roi_align, laid over its image.
class AlignedRegion {
 public:
  /// Throws if a corner is not finite or the image is not in x.
  AlignedRegion(const std::array<double, 4>& corners, int64_t image, const Shape& x,
                const RoiAlignOptions& options);

  int64_t image() const { return image_; }

  /// Visits the four pixels around each sample of a bin; both count in row-major order. For an
  /// average, the weights are divided by the number of samples. Samples outside the image are
  /// zeros and are not visited: the result says whether the bin has any such, or none at all.
  bool for_each_corner(int64_t bin, FunctionRef<void(int64_t pixel, double weight)> visit) const;

 private:
  struct Axis {
    double start;
    double bin_size;
    int64_t samples;  ///< Per bin.
    int64_t pixels;

    /// Visits a bin's samples that lie in the image, and counts them.
    int64_t for_each_sample(int64_t bin,
                            FunctionRef<void(int64_t low, int64_t high, double part)> visit) const;
  };

  Axis rows_;
  Axis columns_;
  int64_t image_;
  int64_t bins_per_row_;
  double scale_;
};

struct RoiAlign {
  static constexpr OpNames names{"roi_align", "x regions image_indices", "y",
                                 "size spatial_scale sampling_ratio aligned pooling",
                                 "x regions image_indices"};
  RoiAlignOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct RoiAlignBackward {
  static constexpr OpNames names{"roi_align_backward", "dy x regions image_indices", "dx",
                                 RoiAlign::names.attributes};
  RoiAlignOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
