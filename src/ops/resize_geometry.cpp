#include "ops/resize_geometry.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/checks.hpp"
#include "ops/window.hpp"

namespace tenon {
namespace {

double scale_at(const ResizeOptions& options, size_t which) {
  return options.scale[options.scale.size() == 1 ? 0 : which];
}

/// Whether a scale is what f32 makes of a number that it does not hold, such as 0.2.
bool is_rounded_f32(double scale) {
  const double shifted = scale * 0x1p16;
  return shifted != std::floor(shifted) && static_cast<float>(scale) == scale;
}

/// PyTorch's antialiasing has rules of its own for edges, corners and axes that keep their size.
bool antialiases_as_pytorch(const ResizeOptions& options) {
  return options.antialias && options.mode != Interpolation::nearest &&
         (options.coordinates == Coordinates::automatic ||
          options.coordinates == Coordinates::align_corners);
}

/// Maps output positions to the input along the resized axis `which`.
class AxisMap {
 public:
  AxisMap(const ResizeOptions& options, size_t which, int64_t from, int64_t to)
      : options_(options),
        which_(which),
        from_(static_cast<double>(from)),
        to_(static_cast<double>(to)),
        numerator_(options.scale.empty() ? to_ : scale_at(options, which)),
        denominator_(options.scale.empty() ? from_ : 1) {
    if (!antialiases_as_pytorch(options)) return;
    if (from == to) {
      numerator_ = denominator_ = 1;
    } else if (options.coordinates == Coordinates::align_corners) {
      numerator_ = to > 1 ? to_ - 1 : 1;
      denominator_ = to > 1 ? from_ - 1 : 0;
    }
  }

  /// What an antialiasing filter's distances are multiplied by.
  double squeeze() const { return numerator_ < denominator_ ? numerator_ / denominator_ : 1; }

  double position(double i) const {
    if (antialiases_as_pytorch(options_)) return unscaled(i + 0.5) - 0.5;
    if (options_.mode != Interpolation::nearest) return by_formula(i);
    const Coordinates coordinates = options_.coordinates;
    if (coordinates == Coordinates::automatic) return pytorch_nearest(i);
    if (has_rounded_scale()) return with_ties(by_formula(i));
    return coordinates == Coordinates::tf_half_pixel ? product_in_f32(i + 0.5) : by_formula(i);
  }

 private:
  double by_formula(double i) const {
    const double half_pixel = unscaled(i + 0.5) - 0.5;
    switch (options_.coordinates) {
      case Coordinates::automatic:
        // PyTorch's linear mode copies an axis that keeps its size, whatever the scale.
        return from_ == to_ && options_.mode == Interpolation::linear ? i : half_pixel;
      case Coordinates::half_pixel: return half_pixel;
      case Coordinates::half_pixel_symmetric: return half_pixel + (from_ - unscaled(to_)) / 2;
      case Coordinates::pytorch_half_pixel: return to_ > 1 ? half_pixel : 0;
      case Coordinates::asymmetric: return unscaled(i);
      case Coordinates::align_corners: return to_ > 1 ? i * (from_ - 1) / (to_ - 1) : 0;
      case Coordinates::tf_half_pixel: return unscaled(i + 0.5);
      default: return cropped(i);
    }
  }

  bool has_rounded_scale() const {
    return options_.mode == Interpolation::nearest && is_rounded_f32(numerator_);
  }

  // Dividing last keeps whole and half positions exact, which nearest rounding depends on. With a
  // rounded scale they are near misses, which rounding the quotient mends, as in ONNX Runtime.
  double unscaled(double length) const {
    const double quotient = length * denominator_ / numerator_;
    return has_rounded_scale() && quotient < 0x1p22 ? static_cast<float>(quotient) : quotient;
  }

  /// A position that misses the middle of two elements only by rounding lies in the middle.
  static double with_ties(double position) {
    const double middle = std::floor(position) + 0.5;
    return std::abs(position - middle) <= 1e-6 ? middle : position;
  }

  /// PyTorch multiplies in f32, which decides the index where the exact position is whole.
  double product_in_f32(double length) const {
    return static_cast<float>(length) * static_cast<float>(denominator_ / numerator_);
  }

  double pytorch_nearest(double i) const {
    return to_ == from_ || to_ == 2 * from_ ? i * from_ / to_ : product_in_f32(i);
  }

  double cropped(double i) const {
    const double start = options_.crop.start[which_];
    const double extent = options_.crop.end[which_] - start;
    const double along = to_ > 1 ? i * extent * (from_ - 1) / (to_ - 1) : extent * (from_ - 1) / 2;
    const double position = start * (from_ - 1) + along;
    // Fractions such as 0.2 are rounded, most coarsely if they come as f32. That must not move a
    // position off a whole or half one, which decides the nearest element and what lies outside.
    const double half = std::round(2 * position) / 2;
    const double error = (std::abs(start) + std::abs(start + extent)) * (from_ - 1) * 0x1p-24;
    const bool is_rounded = is_rounded_f32(start) || is_rounded_f32(options_.crop.end[which_]);
    return std::abs(position - half) <= (is_rounded ? error : error * 0x1p-24) ? half : position;
  }

  const ResizeOptions& options_;
  size_t which_;
  double from_;
  double to_;
  double numerator_;
  double denominator_;
};

double rounded(double position, NearestRounding rounding) {
  switch (rounding) {
    case NearestRounding::floor: return std::floor(position);
    case NearestRounding::ceil: return std::ceil(position);
    case NearestRounding::half_down: return std::ceil(position - 0.5);
    default: return std::floor(position + 0.5);
  }
}

/// The triangle, or Keys' cubic.
double filter(const ResizeOptions& options, double t) {
  if (options.mode == Interpolation::linear) return std::max(1 - t, 0.0);
  const double a = options.cubic_coefficient;
  if (t <= 1) return (t - 1) * ((a + 2) * t * t - t - 1);
  return t < 2 ? a * (t - 1) * (t - 2) * (t - 2) : 0;
}

void append_filter(ResizeTable& table, const ResizeOptions& options, double position,
                   double squeeze) {
  const double radius = (options.mode == Interpolation::linear ? 1 : 2) / squeeze;
  // PyTorch's antialiasing, unlike its plain filters, leaves out what lies beyond the edge.
  const bool exclude = options.exclude_outside || antialiases_as_pytorch(options);
  std::vector<ResizeTable::Tap>& taps = table.taps;
  const size_t start = taps.size();
  double total = 0;
  const auto last = static_cast<int64_t>(std::floor(position + radius));
  for (auto at = static_cast<int64_t>(std::ceil(position - radius)); at <= last; ++at) {
    const int64_t index = std::clamp<int64_t>(at, 0, table.inputs - 1);
    const double weight = filter(options, std::abs(static_cast<double>(at) - position) * squeeze);
    if (weight == 0 || (exclude && index != at)) continue;
    if (taps.size() == start || taps.back().index != index) taps.push_back({index, 0});
    taps.back().weight += weight;
    total += weight;
  }
  for (size_t tap = start; tap < taps.size(); ++tap) taps[tap].weight /= total;
}

void append_row(ResizeTable& table, const ResizeOptions& options, double position, double squeeze) {
  const auto edge = static_cast<double>(table.inputs - 1);
  const bool is_outside = !(position >= 0 && position <= edge);
  if (is_outside && options.coordinates == Coordinates::crop) return;
  const size_t start = table.taps.size();
  if (options.mode != Interpolation::nearest) append_filter(table, options, position, squeeze);
  if (table.taps.size() > start) return;
  const double nearest = std::clamp(rounded(position, options.rounding), 0.0, edge);
  table.taps.push_back({static_cast<int64_t>(nearest), 1});
}

void check_lists(const ResizeOptions& options, size_t axes) {
  require(!options.size.empty() || !options.scale.empty(), "give a size or a scale");
  require(options.scale.size() <= 1 || options.scale.size() == axes, "scale has ",
          options.scale.size(), " values for ", axes, " resized axes");
  for (const double scale : options.scale) {
    require(scale > 0 && std::isfinite(scale), "scale must be positive, but is ", scale);
  }
  require(std::isfinite(options.cubic_coefficient), "cubic_coefficient must be finite");
  const CropRegion& crop = options.crop;
  require(options.coordinates != Coordinates::crop ||
              (crop.start.size() == axes && crop.end.size() == axes),
          "a crop needs a start and an end for each of ", axes, " resized axes, but has ",
          crop.start.size(), " and ", crop.end.size());
}

}  // namespace

ResizeTable ResizeTable::transposed() const {
  ResizeTable result{axis, outputs(), std::vector<int64_t>(inputs + 1), taps};
  for (const Tap& tap : taps) ++result.starts[tap.index + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int64_t> next = result.starts;
  for (int64_t row = 0; row < outputs(); ++row) {
    for (int64_t tap = starts[row]; tap < starts[row + 1]; ++tap) {
      result.taps[next[taps[tap].index]++] = {row, taps[tap].weight};
    }
  }
  return result;
}

bool ResizeTable::is_identity() const {
  if (outputs() != inputs) return false;
  for (int64_t row = 0; row < inputs; ++row) {
    if (starts[row + 1] != row + 1 || taps[row].index != row) return false;
  }
  return true;
}

int64_t ResizeTable::width() const {
  int64_t most = 0;
  for (int64_t row = 0; row < outputs(); ++row)
    most = std::max(most, starts[row + 1] - starts[row]);
  return most;
}

ResizeGeometry::ResizeGeometry(const Shape& x, const ResizeOptions& options) : input(x), output(x) {
  validate_shape(x);
  require(!options.axes.empty() || x.size() >= 3,
          "without axes, x must be [N, C, spatial...], but is ", x);
  axes =
      options.axes.empty() ? all_axes(x.size()).slice(2) : normalize_axes(options.axes, x.size());
  check_lists(options, axes.size());
  const Dims sizes = per_axis(options.size, axes.size(), 0, 0, "size");
  for (size_t which = 0; which < axes.size(); ++which) {
    const int64_t from = x[axes[which]];
    int64_t to = sizes[which];
    if (!options.scale.empty()) {
      const double scaled = static_cast<double>(from) * scale_at(options, which);
      require(scaled < 0x1p62, "the scale makes axis ", axes[which], " of x ", x, " too large");
      if (options.size.empty()) to = static_cast<int64_t>(scaled);
      require(to == 0 || (scaled >= 0.25 && std::abs(scaled - static_cast<double>(to)) <= 1),
              "size ", to, " disagrees with the scale, which gives ", scaled, " along axis ",
              axes[which]);
    }
    require(from > 0 || to == 0, "axis ", axes[which], " of x ", x, " is empty, so it cannot grow");
    output[axes[which]] = to;
  }
  validate_shape(output);
}

std::vector<ResizeTable> ResizeGeometry::tables(const ResizeOptions& options, bool backward) const {
  std::vector<ResizeTable> all;
  if (output.product() == 0) return all;
  for (size_t which = 0; which < axes.size(); ++which) {
    const size_t axis = axes[which];
    const AxisMap map(options, which, input[axis], output[axis]);
    ResizeTable table{.axis = axis, .inputs = input[axis]};
    table.starts.reserve(output[axis] + 1);
    for (int64_t i = 0; i < output[axis]; ++i) {
      append_row(table, options, map.position(static_cast<double>(i)),
                 options.antialias ? map.squeeze() : 1);
      table.starts.push_back(static_cast<int64_t>(table.taps.size()));
    }
    if (!table.is_identity()) all.push_back(backward ? table.transposed() : std::move(table));
  }
  return all;
}

}  // namespace tenon
