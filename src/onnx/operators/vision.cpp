#include <algorithm>
#include <cmath>

#include "onnx/operators/tables.hpp"
#include "tenon/ops/detection.hpp"
#include "tenon/ops/grid_sample.hpp"
#include "tenon/ops/resize.hpp"

namespace tenon::onnx {
namespace {

// "bilinear" and "bicubic" are older spellings.
Interpolation interpolation_of(const NodeAttributes& node, std::string_view fallback) {
  const std::initializer_list<std::string_view> modes{"nearest", "linear", "cubic"};
  const std::string_view mode = node.text("mode", fallback);
  const auto* const found = std::ranges::find(modes, mode.substr(mode.starts_with("bi") ? 2 : 0));
  return static_cast<Interpolation>(found != modes.end() ? found - modes.begin()
                                                         : node.choice("mode", modes));
}

int64_t whole_size(double size) {
  if (size >= 0 && size < 0x1p53) return static_cast<int64_t>(size);
  fail({"its scales must be positive, and not absurdly large"});
}

void set_scales(const NDArray& x, std::vector<double> scales, ResizeOptions& options) {
  if (scales.size() != options.axes.size()) {
    fail({"it has ", scales.size(), " scales or sizes for ", options.axes.size(), " axes"});
  }
  // The product is rounded to a float, as exporters expect: 10 times 0.7f is 7.
  for (size_t index = 0; index < scales.size(); ++index) {
    const auto size = static_cast<double>(x.size(options.axes[index]));
    const double product = size * scales[index];
    options.size.push_back(whole_size(product < 0x1p24 ? static_cast<float>(product) : product));
  }
  options.scale = std::move(scales);
}

void set_sizes(const Call& call, ResizeOptions& options) {
  const NDArray& x = call[0];
  options.size = call.integers(3);
  if (options.size.size() != options.axes.size()) {
    fail({"it has ", options.size.size(), " sizes for ", options.axes.size(), " axes"});
  }
  const size_t policy =
      call.node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0) return;
  std::vector<double> ratios;
  for (size_t index = 0; index < options.axes.size(); ++index) {
    ratios.push_back(static_cast<double>(options.size[index]) / x.size(options.axes[index]));
  }
  const double scale = policy == 1 ? std::ranges::min(ratios) : std::ranges::max(ratios);
  options.scale.assign(ratios.size(), scale);
  for (size_t index = 0; index < options.axes.size(); ++index) {
    options.size[index] = whole_size(std::floor(scale * x.size(options.axes[index]) + 0.5));
  }
}

// Resizes along those axes that `is_chosen`, given an axis and whether it shrinks or grows.
template <class Choice>
NDArray resize_some(const NDArray& x, const ResizeOptions& all, const Choice& is_chosen) {
  ResizeOptions options = all;
  options.axes = options.size = Dims();
  options.scale.clear();
  for (size_t index = 0; index < all.axes.size(); ++index) {
    const size_t axis = axis_index(all.axes[index], x.rank());
    const double scale =
        all.scale.empty() ? static_cast<double>(all.size[index]) : all.scale[index];
    const double unchanged = all.scale.empty() ? static_cast<double>(x.size(axis)) : 1;
    if (!is_chosen(axis, scale - unchanged)) continue;
    options.axes.push_back(axis);
    options.size.push_back(all.size[index]);
    if (!all.scale.empty()) options.scale.push_back(scale);
  }
  return options.axes.empty() ? x : resize(x, options);
}

NDArray resize_spatially(const NDArray& x, const ResizeOptions& options) {
  return resize_some(x, options,
                     [](size_t axis, double change) { return axis >= 2 || change != 0; });
}

ResizeOptions common_options(const Call& call) {
  ResizeOptions options{.mode = interpolation_of(call.node, "nearest"),
                        .coordinates = Coordinates::asymmetric,
                        .axes = call.node.integers("axes")};
  if (!options.axes.empty()) return options;
  for (size_t axis = 0; axis < call[0].rank(); ++axis) options.axes.push_back(axis);
  return options;
}

// Also Resize at opset 10, whose nearest mode rounds up along an axis that shrinks.
NDArray import_upsample(const Call& call) {
  ResizeOptions options = common_options(call);
  set_scales(call[0], call.node.opset < 9 ? call.node.reals("scales") : call.reals(1), options);
  const auto shrinks = [](double scale) { return scale < 1; };
  if (options.mode != Interpolation::nearest || std::ranges::none_of(options.scale, shrinks)) {
    return resize_spatially(call[0], options);
  }
  const NDArray grown = resize_some(call[0], options, [](size_t, double by) { return by > 0; });
  options.rounding = NearestRounding::ceil;
  return resize_some(grown, options, [](size_t, double by) { return by < 0; });
}

NDArray import_resize(const Call& call) {
  const NodeAttributes& node = call.node;
  if (node.opset < 11) return import_upsample(call);
  ResizeOptions options = common_options(call);
  // These follow Coordinates::automatic in the same order.
  options.coordinates = static_cast<Coordinates>(
      1 + node.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric",
                       "align_corners", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  constexpr NearestRounding roundings[] = {NearestRounding::half_down, NearestRounding::half_up,
                                           NearestRounding::floor, NearestRounding::ceil};
  options.rounding = roundings[node.choice(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})];
  options.antialias = node.flag("antialias");
  options.exclude_outside = node.flag("exclude_outside");
  options.cubic_coefficient = node.real("cubic_coeff_a", -0.75);
  if (call.has(3) && call[3].size() > 0) {
    set_sizes(call, options);
  } else {
    set_scales(call[0], call.reals(2), options);
  }
  if (options.coordinates != Coordinates::crop) return resize_spatially(call[0], options);
  const std::vector<double> region = call.reals(1);
  const auto axes = std::ssize(options.axes);
  if (std::ssize(region) != 2 * axes) fail({"roi has ", region.size(), " values, not ", 2 * axes});
  options.crop = {{region.begin(), region.begin() + axes},
                  {region.begin() + axes, region.end()},
                  node.real("extrapolation_value", 0)};
  return resize(call[0], options);
}

NDArray import_grid_sample(const Call& call) {
  const NodeAttributes& node = call.node;
  return grid_sample(
      call[0], call[1].astype(call[0].dtype()),
      {interpolation_of(node, "linear"),
       static_cast<GridPadding>(node.choice("padding_mode", {"zeros", "border", "reflection"})),
       node.flag("align_corners")});
}

NDArray import_roi_align(const Call& call) {
  const NodeAttributes& node = call.node;
  const bool is_aligned = node.opset >= 16 && node.choice("coordinate_transformation_mode",
                                                          {"half_pixel", "output_half_pixel"}) == 0;
  return roi_align(call[0], call[1], call[2],
                   {{node.integer("output_height", 1), node.integer("output_width", 1)},
                    node.real("spatial_scale", 1),
                    node.integer("sampling_ratio", 0),
                    is_aligned,
                    static_cast<RoiPooling>(node.choice("mode", {"avg", "max"}))});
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

constexpr Operator table[] = {
    {"GridSample", import_grid_sample},
    {"NonMaxSuppression", import_non_max_suppression, {.is_dynamic = true}},
    {"Resize", import_resize, {.reads = {1, 2, 3}}},
    {"RoiAlign", import_roi_align},
    {"Upsample", import_upsample, {.reads = {1}, .since = 7}},
};

}  // namespace

std::span<const Operator> vision_operators() { return table; }

}  // namespace tenon::onnx
