#include "ops/roi_align.hpp"

#include <algorithm>
#include <cmath>

#include "ops/checks.hpp"
#include "ops/selection.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

/// Far beyond any image, and small enough that samples can be counted and told apart.
constexpr double farthest_corner = 1e12;
constexpr int64_t most_samples = 4096;

struct Corner {
  int64_t x;
  double weight;
};

/// Visits each element of the output with the weighted elements of x that it sums.
void for_each_output(Inputs in, const RoiAlignOptions& options,
                     FunctionRef<void(int64_t y, const Corner&)> visit) {
  const Values& x = in[0];
  const int64_t channels = x.shape[1];
  const int64_t pixels = x.shape[2] * x.shape[3];
  const int64_t bins = options.size.product();
  for (int64_t r = 0; r < in[2].size; ++r) {
    const double* corners = &in[1][4 * r];
    const AlignedRegion region({corners[0], corners[1], corners[2], corners[3]}, in[2].integer(r),
                               x.shape, options);
    for (int64_t i = 0; i < channels * bins; ++i) {
      const int64_t y = r * channels * bins + i;
      const int64_t plane = (region.image() * channels + i / bins) * pixels;
      std::optional<Corner> best;
      const auto value = [&](const Corner& corner) { return corner.weight * x[corner.x]; };
      const bool has_zeros = region.for_each_corner(i % bins, [&](int64_t pixel, double weight) {
        const Corner corner{plane + pixel, weight};
        if (options.pooling == RoiPooling::average)
          visit(y, corner);
        else if (!best || value(corner) > value(*best) || std::isnan(value(corner)))
          best = corner;
      });
      if (best && !(has_zeros && value(*best) < 0)) visit(y, *best);
    }
  }
}

}  // namespace

AlignedRegion::AlignedRegion(const std::array<double, 4>& corners, int64_t image, const Shape& x,
                             const RoiAlignOptions& options)
    : image_(normalize_index(image, x[0], 0)), bins_per_row_(options.size[1]) {
  for (const double corner : corners) {
    require(std::abs(corner * options.spatial_scale) < farthest_corner, "a region has the corner ",
            corner, ", which is not finite or too far out");
  }
  const auto axis = [&](double from, double to, int64_t bins, int64_t pixels) {
    const double extent = (to - from) * options.spatial_scale;
    const double bin_size =
        (options.aligned ? extent : std::max(extent, 1.0)) / static_cast<double>(bins);
    const auto adaptive = static_cast<int64_t>(std::max(std::ceil(bin_size), 0.0));
    return Axis{from * options.spatial_scale - (options.aligned ? 0.5 : 0), bin_size,
                options.sampling_ratio > 0 ? options.sampling_ratio : adaptive, pixels};
  };
  rows_ = axis(corners[1], corners[3], options.size[0], x[2]);
  columns_ = axis(corners[0], corners[2], options.size[1], x[3]);
  const double samples = static_cast<double>(rows_.samples) * static_cast<double>(columns_.samples);
  scale_ = options.pooling == RoiPooling::average ? 1 / std::max(samples, 1.0) : 1;
}

int64_t AlignedRegion::Axis::for_each_sample(
    int64_t bin, FunctionRef<void(int64_t, int64_t, double)> visit) const {
  const auto count = static_cast<double>(samples);
  const double origin = start + static_cast<double>(bin) * bin_size;
  // A huge bin starts just before the image, and stops at its end.
  const double skipped =
      bin_size > 1 ? std::clamp((-1 - origin) / bin_size * count - 1, 0.0, count) : 0;
  int64_t inside = 0;
  for (auto sample = static_cast<int64_t>(skipped); sample < samples; ++sample) {
    const double at = origin + (static_cast<double>(sample) + 0.5) * bin_size / count;
    const bool is_beyond = at > static_cast<double>(pixels);
    if (is_beyond && bin_size > 0) break;
    if (is_beyond || at < -1) continue;
    const double clamped = std::clamp(at, 0.0, static_cast<double>(pixels - 1));
    const auto low = static_cast<int64_t>(clamped);
    visit(low, std::min(low + 1, pixels - 1), clamped - static_cast<double>(low));
    ++inside;
  }
  return inside;
}

bool AlignedRegion::for_each_corner(int64_t bin, FunctionRef<void(int64_t, double)> visit) const {
  int64_t columns = 0;
  const int64_t rows =
      rows_.for_each_sample(bin / bins_per_row_, [&](int64_t top, int64_t bottom, double down) {
        const auto visit_sample = [&](int64_t left, int64_t right, double across) {
          visit(top * columns_.pixels + left, (1 - down) * (1 - across) * scale_);
          visit(top * columns_.pixels + right, (1 - down) * across * scale_);
          visit(bottom * columns_.pixels + left, down * (1 - across) * scale_);
          visit(bottom * columns_.pixels + right, down * across * scale_);
        };
        columns = columns_.for_each_sample(bin % bins_per_row_, visit_sample);
      });
  return columns == 0 || columns < columns_.samples || rows < rows_.samples;
}

Descs RoiAlign::infer(DescSpan in) const {
  const Shape& x = in[0].shape;
  require_floating(in[0], "x");
  require_rank(in[0], "x", 4, 4);
  require(x[2] > 0 && x[3] > 0, "x ", x, " has no pixels to sample");
  require_same_dtype(in[1], "regions", in[0], "x");
  require_rank(in[1], "regions", 2, 2);
  const int64_t regions = in[1].shape[0];
  require_shape(in[1], "regions", {regions, 4});
  require_index_dtype(in[2], "image_indices");
  require_shape(in[2], "image_indices", {regions});
  require(options.size.size() == 2 && options.size[0] > 0 && options.size[1] > 0, "size ",
          options.size, " must be a positive height and width");
  require(options.sampling_ratio >= 0 && options.sampling_ratio <= most_samples, "sampling_ratio ",
          options.sampling_ratio, " is not between 0 and ", most_samples);
  require(std::isfinite(options.spatial_scale), "spatial_scale must be finite");
  return {Desc(Shape{regions, x[1]}.joined(options.size), in[0].dtype)};
}

void RoiAlign::reference(Inputs in, Outputs out) const {
  for_each_output(in, options, [&](int64_t y, const Corner& corner) {
    out[0][y] += corner.weight * in[0][corner.x];
  });
}

Arrays RoiAlign::gradient(const GradientArgs& args) const {
  require<Unsupported>(!args.wanted[1], "regions have no gradient; detach them");
  const Arrays& in = args.inputs;
  return {apply(RoiAlignBackward{options}, {args.output_gradients[0], in[0], in[1], in[2]})};
}

Rounding RoiAlign::rounding(Inputs in) const {
  const int64_t pixels_per_bin = in[0].shape.slice(2).product() / options.size.product();
  const int64_t samples = std::max(options.sampling_ratio * options.sampling_ratio, pixels_per_bin);
  return {4 * static_cast<double>(samples + 1), largest_magnitude(in[0])};
}

Descs RoiAlignBackward::infer(DescSpan in) const {
  require_shape(in[0], "dy", RoiAlign{options}.infer(in.subspan(1))[0].shape);
  require_same_dtype(in[0], "dy", in[1], "x");
  return {Desc(in[1].shape, in[1].dtype)};
}

void RoiAlignBackward::reference(Inputs in, Outputs out) const {
  for_each_output(in.subspan(1), options, [&](int64_t y, const Corner& corner) {
    out[0][corner.x] += corner.weight * in[0][y];
  });
}

Rounding RoiAlignBackward::rounding(Inputs in) const {
  return Rounding::of_sum(4 * static_cast<double>(in[3].size * options.size.product()), in[0]);
}

NDArray roi_align(const NDArray& x, const NDArray& regions, const NDArray& image_indices,
                  const RoiAlignOptions& options, const Output& out) {
  return apply(RoiAlign{options}, {x, regions, image_indices}, out);
}

}  // namespace tenon
