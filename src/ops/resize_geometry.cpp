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

/// Maps output positions to the input along the resized axis `which`.
class AxisMap {
 public:
  AxisMap(const ResizeOptions& options, size_t which, int64_t from, int64_t to)
      : options_(options),
        which_(which),
        from_(static_cast<double>(from)),
        to_(static_cast<double>(to)),
        numerator_(options.scale.empty() ? to_ : scale_at(options, which)),
        denominator_(options.scale.empty() ? from_ : 1) {}

  double scale() const { return numerator_ / denominator_; }

  double position(double i) const {
    const double half_pixel = unscaled(i + 0.5) - 0.5;
    switch (options_.coordinates) {
      case Coordinates::automatic:
        if (options_.mode == Interpolation::nearest) return pytorch_nearest(i);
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

 private:
  // Dividing last keeps whole and half positions exact, which nearest rounding depends on.
  double unscaled(double length) const { return length * denominator_ / numerator_; }

  /// PyTorch multiplies in f32, which decides the index where the exact position is whole.
  double pytorch_nearest(double i) const {
    if (to_ == from_ || to_ == 2 * from_) return i * from_ / to_;
    return static_cast<float>(i) * static_cast<float>(unscaled(1));
  }

  double cropped(double i) const {
    const double start = options_.crop.start[which_];
    const double extent = options_.crop.end[which_] - start;
    const double along = to_ > 1 ? i * extent * (from_ - 1) / (to_ - 1) : extent * (from_ - 1) / 2;
    return start * (from_ - 1) + along;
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
                   double scale) {
  const double squeeze = options.antialias ? std::min(scale, 1.0) : 1;
  const double radius = (options.mode == Interpolation::linear ? 1 : 2) / squeeze;
  // PyTorch's antialiasing, unlike its plain filters, leaves out what lies beyond the edge.
  const bool exclude = options.exclude_outside ||
                       (options.antialias && options.coordinates == Coordinates::automatic);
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

void append_row(ResizeTable& table, const ResizeOptions& options, double position, double scale) {
  const auto edge = static_cast<double>(table.inputs - 1);
  const bool is_outside = !(position >= 0 && position <= edge);
  if (is_outside && options.coordinates == Coordinates::crop) return;
  const size_t start = table.taps.size();
  if (options.mode != Interpolation::nearest) append_filter(table, options, position, scale);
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
      append_row(table, options, map.position(static_cast<double>(i)), map.scale());
      table.starts.push_back(static_cast<int64_t>(table.taps.size()));
    }
    if (!table.is_identity()) all.push_back(backward ? table.transposed() : std::move(table));
  }
  return all;
}

}  // namespace tenon
