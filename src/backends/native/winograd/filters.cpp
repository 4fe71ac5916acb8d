#include "backends/native/winograd/filters.hpp"

#include <algorithm>

#include "core/parallel.hpp"

namespace tenon::native::winograd {

namespace {

/// How many input channels ahead the weights are fetched.
constexpr int64_t fetch_distance = 8;

}  // namespace

FilterTransform::FilterTransform(const Geometry& geometry, Variant variant,
                                 const Routines& routines)
    : geometry_(geometry),
      transforms_(&routines.transforms(variant)),
      width_(routines.panel()),
      points_(variant.points()),
      point_stride_(odd_lines(geometry.depth() * width_)) {}

void FilterTransform::one_panel(const Filters<const float>& filters, int64_t panel,
                                float* to) const {
  const int64_t first = panel * width_;
  const int count = static_cast<int>(std::min(width_, geometry_.out_channels - first));
  for (int64_t channel = 0; channel < geometry_.depth(); ++channel) {
    const FoldedTaps taps = folded_taps(geometry_, filters, channel);
    transforms_->filters({.data = filters.data + first * filters.out_stride + taps.offset,
                          .out_stride = filters.out_stride,
                          .row_stride = filters.row_stride * geometry_.stride,
                          .column_stride = filters.column_stride * geometry_.stride,
                          .count = count,
                          .rows = taps.rows,
                          .columns = taps.columns,
                          .upcoming = fetch_distance * filters.in_stride},
                         to + channel * width_, point_stride_);
  }
  for (int64_t point = 0; point < points_; ++point, to += point_stride_) {
    std::fill(to + geometry_.depth() * width_, to + point_stride_, 0.0F);
  }
}

void FilterTransform::all_panels(const Filters<const float>& filters, float* to,
                                 int threads) const {
  parallel(static_cast<int>(std::min<int64_t>(threads, panels())), [&](int thread, int team) {
    const Interval share = Interval{0, panels()}.part(thread, team);
    for (int64_t panel = share.first; panel < share.end; ++panel) {
      one_panel(filters, panel, to + panel * panel_floats());
    }
  });
}

Filters<const float> flipped_and_transposed(const Filters<const float>& filters, int64_t kernel) {
  return {.data = filters.data + (kernel - 1) * (filters.row_stride + filters.column_stride),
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
          .dilation = geometry.dilation};
}

}  // namespace tenon::native::winograd
