#include "backends/native/conv/winograd/filters.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "core/parallel.hpp"

namespace tenon::native::winograd {

namespace {

/// How many input channels ahead the weights are fetched.
constexpr int64_t fetch_distance = 8;

}  // namespace

FilterTransform::FilterTransform(const Geometry& geometry, Variant variant,
                                 const Routines& routines)
    : geometry_(geometry),
      transforms_(&routines.transforms(variant, geometry.dtype)),
      width_(routines.panel()),
      points_(variant.points()),
      point_stride_(odd_lines(geometry.depth() * width_)) {}

void FilterTransform::transform(const Filters<const void>& filters, int64_t panel,
                                Interval channels, float* to, int64_t point_stride) const {
  const int64_t first = panel * width_;
  const int count = static_cast<int>(std::min(width_, geometry_.out_channels - first));
  for (int64_t channel = channels.first; channel < channels.end; ++channel, to += width_) {
    const FoldedTaps taps = folded_taps(geometry_, filters, channel);
    transforms_->filters(
        {.data = advanced(filters.data, first * filters.out_stride + taps.offset, geometry_.dtype),
         .out_stride = filters.out_stride,
         .row_stride = filters.row_stride * geometry_.stride,
         .column_stride = filters.column_stride * geometry_.stride,
         .count = count,
         .rows = taps.rows,
         .columns = taps.columns,
         .upcoming = fetch_distance * filters.in_stride},
        to, point_stride);
  }
}

void FilterTransform::all_panels(const Filters<const void>& filters, float* to, int threads) const {
  parallel(static_cast<int>(std::min<int64_t>(threads, panels())), [&](int thread, int team) {
    const Interval share = Interval{0, panels()}.part(thread, team);
    for (int64_t panel = share.first; panel < share.end; ++panel) {
      float* place = to + panel * panel_floats();
      transform(filters, panel, {0, geometry_.depth()}, place, point_stride_);
      for (int64_t point = 0; point < points_; ++point, place += point_stride_) {
        std::fill(place + geometry_.depth() * width_, place + point_stride_, 0.0F);
      }
    }
  });
}

Filters<const void> flipped_and_transposed(const Filters<const void>& filters,
                                           const Geometry& geometry) {
  const int64_t last = (geometry.kernel - 1) * (filters.row_stride + filters.column_stride);
  return {.data = advanced(filters.data, last, geometry.dtype),
          .out_stride = filters.in_stride,
          .in_stride = filters.out_stride,
          .row_stride = -filters.row_stride,
          .column_stride = -filters.column_stride};
}

Geometry transposed(const Geometry& geometry) {
  const int64_t reach = (geometry.kernel - 1) * geometry.dilation;
  return {.batch = geometry.batch,
          .in_channels = geometry.out_channels,
          .out_channels = geometry.in_channels,
          .in_height = geometry.out_height,
          .in_width = geometry.out_width,
          .out_height = geometry.in_height,
          .out_width = geometry.in_width,
          .pad_top = reach - geometry.pad_top,
          .pad_left = reach - geometry.pad_left,
          .kernel = geometry.kernel,
          .dilation = geometry.dilation,
          .dtype = geometry.dtype};
}

}  // namespace tenon::native::winograd
