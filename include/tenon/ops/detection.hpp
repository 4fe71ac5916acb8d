#pragma once

#include <optional>

#include "tenon/ndarray.hpp"

namespace tenon {

struct SuppressionOptions {
  /// A box goes if its intersection over union with a better one exceeds this.
  double iou_threshold = 0.5;
  std::optional<double> score_threshold = {};  ///< Only boxes that score more than this count.
  std::optional<int64_t> max_per_class = {};   ///< The most boxes kept for each image and class.
  bool centered = false;  ///< A box is its centre and its size, not two opposite corners.
};

/// Picks from boxes [N, B, 4] with scores [N, classes, B] those that overlap no better pick. Gives
/// i64 rows [count, 3] of image, class and box, ordered by image, class and falling score.
///
/// Its shape depends on the values, so a function that calls it cannot be traced.
TENON_API NDArray non_max_suppression(const NDArray& boxes, const NDArray& scores,
                                      const SuppressionOptions& options = {});

/// How the samples of one bin are combined.
enum class RoiPooling : uint8_t {
  average,
  max,  ///< As in ONNX: the largest of the samples' four weighted corners.
};

struct RoiAlignOptions {
  Dims size = {1, 1};          ///< The result's height and width.
  double spatial_scale = 1;    ///< Turns the regions' coordinates into those of x.
  int64_t sampling_ratio = 0;  ///< Samples per bin and axis; 0 for about one per pixel.
  bool aligned = true;         ///< Pixel centres lie at 0.5, 1.5, ... rather than at 0, 1, ...
  RoiPooling pooling = RoiPooling::average;
};

/// Resamples regions [R, 4], each left, top, right and bottom, from the images of x [N, C, H, W]
/// that image_indices [R] names, which gives [R, C, size...]. Gradients flow to x alone.
TENON_API NDArray roi_align(const NDArray& x, const NDArray& regions, const NDArray& image_indices,
                            const RoiAlignOptions& options, const Output& out = {});

}  // namespace tenon
