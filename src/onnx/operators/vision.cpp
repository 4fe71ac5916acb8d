#include <algorithm>

#include "onnx/operators/tables.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/detection.hpp"
#include "tenon/ops/grid_sample.hpp"

namespace tenon::onnx {
namespace {

constexpr Choice grid_interpolation{"mode", "nearest linear|bilinear cubic|bicubic", 1};
constexpr Choice grid_padding{"padding_mode", "zeros border reflection"};
constexpr Choice roi_coordinates{"coordinate_transformation_mode", "half_pixel output_half_pixel"};
constexpr Choice roi_pooling{"mode", "avg max"};

NDArray import_grid_sample(const Call& call) {
  const NodeAttributes& node = call.node;
  const auto mode = static_cast<Interpolation>(grid_interpolation.of(node));
  const NDArray& x = call[0];
  const NDArray& grid = call[1];
  // Neither is rounded to the other's dtype.
  const auto fits_f32 = [](DType dtype) { return dtype == DType::f32 || size_of(dtype) < 4; };
  const DType wide = fits_f32(x.dtype()) && fits_f32(grid.dtype()) ? DType::f32 : DType::f64;
  const DType dtype = x.dtype() == grid.dtype() ? x.dtype() : wide;
  const auto sampled = [&](const NDArray& values) {
    return grid_sample(
               values.astype(dtype), grid.astype(dtype),
               {mode, static_cast<GridPadding>(grid_padding.of(node)), node.flag("align_corners")})
        .astype(x.dtype());
  };
  if (!is_wide_integer(x.dtype()) || mode != Interpolation::nearest) return sampled(x);
  // A double holds each half of such an integer.
  return shift_left(sampled(shift_right(x, 32)), 32) + sampled(bitwise_and(x, UINT32_MAX));
}

NDArray import_roi_align(const Call& call) {
  const NodeAttributes& node = call.node;
  const bool is_aligned = node.opset >= 16 && roi_coordinates.of(node) == 0;
  return roi_align(call[0], call[1], call[2],
                   {{node.integer("output_height", 1), node.integer("output_width", 1)},
                    node.real("spatial_scale", 1),
                    node.integer("sampling_ratio", 0),
                    is_aligned,
                    static_cast<RoiPooling>(roi_pooling.of(node))});
}

NDArray import_non_max_suppression(const Call& call) {
  const auto is_given = [&](size_t input) { return call.has(input) && call[input].size() > 0; };
  SuppressionOptions options{
      .iou_threshold = is_given(3) ? call[3].item<double>() : 0,
      .max_per_class = is_given(2) ? std::max<int64_t>(call[2].item<int64_t>(), 0) : 0,
      .centered = call.node.flag("center_point_box")};
  if (is_given(4)) options.score_threshold = call[4].item<double>();
  return non_max_suppression(call[0], call[1], options);
}

constexpr Operator vision_table[] = {
    {"GridSample",
     import_grid_sample,
     {.refusal = refuse_others<grid_interpolation, grid_padding>}},
    {"NonMaxSuppression", import_non_max_suppression, {.is_dynamic = true}},
    {"RoiAlign", import_roi_align, {.refusal = refuse_others<roi_coordinates, roi_pooling>}},
};

}  // namespace

std::span<const Operator> vision_operators() { return vision_table; }

}  // namespace tenon::onnx
