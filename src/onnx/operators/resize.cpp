#include <algorithm>
#include <cmath>

#include "onnx/operators/tables.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/resize.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon::onnx {
namespace {

constexpr Choice interpolation{"mode", "nearest linear|bilinear cubic|bicubic"};
// These follow Coordinates::automatic in the same order.
constexpr Choice coordinates{"coordinate_transformation_mode",
                             "half_pixel half_pixel_symmetric pytorch_half_pixel asymmetric "
                             "align_corners tf_half_pixel_for_nn tf_crop_and_resize"};
constexpr Choice rounding{"nearest_mode", "floor ceil round_prefer_floor round_prefer_ceil", 2};
constexpr Choice aspect_policy{"keep_aspect_ratio_policy", "stretch not_larger not_smaller"};

/// Options whose sizes may be open, and so stand apart.
struct Resizing : ResizeOptions {
  Sizes sizes;
};

int64_t whole_size(double size) {
  if (size >= 0 && size < 0x1p53) return static_cast<int64_t>(size);
  fail({"its scales must be positive, and not absurdly large"});
}

// The product is rounded to a float, as exporters expect: 10 times 0.7f is 7.
Size scaled_size(const Size& size, double scale) {
  if (!size.is_open()) {
    const double product = static_cast<double>(size.value()) * scale;
    return whole_size(product < 0x1p24 ? static_cast<float>(product) : product);
  }
  if (const int64_t whole = whole_size(scale); static_cast<double>(whole) == scale)
    return product(Sizes{size, whole});
  const NDArray product = scalar_of(size).astype(DType::f64) * scale;
  const NDArray rounded = product.astype(DType::f32).astype(DType::f64);
  return sized::from_array(where(less(product, 0x1p24), rounded, product))[0];
}

void set_scales(const NDArray& x, std::vector<double> scales, Resizing& options) {
  if (scales.size() != options.axes.size()) {
    fail({"it has ", scales.size(), " scales or sizes for ", options.axes.size(), " axes"});
  }
  for (size_t index = 0; index < scales.size(); ++index)
    options.sizes.push_back(scaled_size(sized::size(x, options.axes[index]), scales[index]));
  options.scale = std::move(scales);
}

void set_sizes(const Call& call, Resizing& options) {
  const NDArray& x = call[0];
  options.sizes = call.sizes(3);
  if (options.sizes.size() != options.axes.size()) {
    fail({"it has ", options.sizes.size(), " sizes for ", options.axes.size(), " axes"});
  }
  const size_t policy = aspect_policy.of(call.node);
  if (policy == 0) return;
  std::vector<double> ratios;
  for (size_t index = 0; index < options.axes.size(); ++index) {
    ratios.push_back(static_cast<double>(options.sizes[index].value()) /
                     x.size(options.axes[index]));
  }
  const double scale = policy == 1 ? std::ranges::min(ratios) : std::ranges::max(ratios);
  options.scale.assign(ratios.size(), scale);
  for (size_t index = 0; index < options.axes.size(); ++index) {
    options.sizes[index] = whole_size(std::floor(scale * x.size(options.axes[index]) + 0.5));
  }
}

// Integers are interpolated as floats, and then take the nearest value that their dtype holds.
NDArray resize_any(const NDArray& x, const Resizing& options) {
  if (is_floating(x.dtype()) || options.mode == Interpolation::nearest)
    return sized::resize(x, options.sizes, options);
  const DType wide = size_of(x.dtype()) == 1 ? DType::f32 : DType::f64;
  return round(sized::resize(x.astype(wide), options.sizes, options)).astype(x.dtype());
}

// With antialiasing, Tenon's aligned corners are PyTorch's. Those of ONNX are a crop of everything.
void align_corners_by_crop(Resizing& options) {
  options.coordinates = Coordinates::crop;
  options.crop.start.assign(options.sizes.size(), 0);
  for (const Size& size : options.sizes) options.crop.end.push_back(size > 1 ? 1 : 0);
}

// Resizes along those axes that `is_chosen`, given their place in the options.
template <class Choice>
NDArray resize_some(const NDArray& x, const Resizing& all, const Choice& is_chosen) {
  Resizing options = all;
  options.axes = Dims();
  options.sizes.clear();
  options.scale.clear();
  for (size_t index = 0; index < all.axes.size(); ++index) {
    const size_t axis = axis_index(all.axes[index], x.rank());
    if (!is_chosen(index)) continue;
    options.axes.push_back(axis);
    options.sizes.push_back(all.sizes[index]);
    if (!all.scale.empty()) options.scale.push_back(all.scale[index]);
  }
  return options.axes.empty() ? x : resize_any(x, options);
}

NDArray resize_spatially(const NDArray& x, const Resizing& options) {
  return resize_some(x, options, [&](size_t index) {
    const int64_t axis = options.axes[index];
    if (axis_index(axis, x.rank()) >= 2) return true;
    return options.scale.empty() ? options.sizes[index] != sized::size(x, axis)
                                 : options.scale[index] != 1;
  });
}

Resizing common_options(const Call& call) {
  Resizing options{{.mode = static_cast<Interpolation>(interpolation.of(call.node)),
                    .coordinates = Coordinates::asymmetric,
                    .axes = call.node.integers("axes")},
                   {}};
  if (!options.axes.empty()) return options;
  for (size_t axis = 0; axis < call[0].rank(); ++axis) options.axes.push_back(axis);
  return options;
}

// Also Resize at opset 10, whose nearest mode rounds up along an axis that shrinks.
NDArray import_upsample(const Call& call) {
  Resizing options = common_options(call);
  set_scales(call[0], call.node.opset < 9 ? call.node.reals("scales") : call.reals(1), options);
  const auto shrinks = [](double scale) { return scale < 1; };
  if (options.mode != Interpolation::nearest || std::ranges::none_of(options.scale, shrinks)) {
    return resize_spatially(call[0], options);
  }
  const NDArray grown =
      resize_some(call[0], options, [&](size_t i) { return options.scale[i] > 1; });
  options.rounding = NearestRounding::ceil;
  return resize_some(grown, options, [&](size_t i) { return options.scale[i] < 1; });
}

NDArray import_resize(const Call& call) {
  const NodeAttributes& node = call.node;
  if (node.opset < 11) return import_upsample(call);
  Resizing options = common_options(call);
  options.coordinates = static_cast<Coordinates>(1 + coordinates.of(node));
  options.rounding = static_cast<NearestRounding>(rounding.of(node));
  options.antialias = node.flag("antialias");
  options.exclude_outside = node.flag("exclude_outside");
  options.cubic_coefficient = node.real("cubic_coeff_a", -0.75);
  if (call.has(3) && call[3].size() > 0) {
    set_sizes(call, options);
  } else {
    set_scales(call[0], call.reals(2), options);
  }
  if (options.antialias && options.coordinates == Coordinates::align_corners) {
    align_corners_by_crop(options);
    return resize_any(call[0], options);
  }
  if (options.coordinates != Coordinates::crop) return resize_spatially(call[0], options);
  const std::vector<double> region = call.reals(1);
  const auto axes = std::ssize(options.axes);
  if (std::ssize(region) != 2 * axes) fail({"roi has ", region.size(), " values, not ", 2 * axes});
  options.crop = {{region.begin(), region.begin() + axes},
                  {region.begin() + axes, region.end()},
                  node.real("extrapolation_value", 0)};
  return resize_any(call[0], options);
}

constexpr Operator resize_table[] = {
    {"Resize",
     import_resize,
     {.reads = {1, 2, 3},
      .refusal = refuse_others<interpolation, coordinates, rounding, aspect_policy>}},
    {"Upsample",
     import_upsample,
     {.reads = {1}, .since = 7, .refusal = refuse_others<interpolation>}},
};

}  // namespace

std::span<const Operator> resize_operators() { return resize_table; }

}  // namespace tenon::onnx
