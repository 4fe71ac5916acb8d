#include "backends/native/winograd/fold.hpp"

#include <algorithm>

#include "core/parallel.hpp"

namespace tenon::native::winograd {
namespace {

int64_t folded_height(const Geometry& geometry) {
  return geometry.out_height + geometry.taps() - 1;
}

int64_t folded_width(const Geometry& geometry) { return geometry.out_width + geometry.taps() - 1; }

/// Copies every stride-th pixel of an input row, from column `left` on, into a folded row.
void fold_phase(const Geometry& geometry, const Images<const float>& input, const float* row,
                int64_t left, float* to) {
  const int64_t stride = geometry.stride;
  const int64_t depth = geometry.depth();
  const int64_t channels = geometry.in_channels;
  const int64_t first = left < 0 ? ceil_div(-left, stride) : 0;
  const int64_t remaining = std::max<int64_t>(geometry.in_width - left, 0);
  const int64_t end = std::min(folded_width(geometry), ceil_div(remaining, stride));
  if (input.channel_stride == 1 && channels * sizeof(float) >= line_bytes) {
    for (int64_t x = first; x < end; ++x) {
      std::copy_n(row + (left + x * stride) * input.pixel_stride, channels, to + x * depth);
    }
    return;
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float* const plane = row + channel * input.channel_stride;
    for (int64_t x = first; x < end; ++x) {
      to[x * depth + channel] = plane[(left + x * stride) * input.pixel_stride];
    }
  }
}

}  // namespace

int64_t folded_floats(const Geometry& geometry) {
  if (geometry.stride == 1) return 0;
  return odd_lines(geometry.batch * folded_height(geometry) * folded_width(geometry) *
                   geometry.depth());
}

PaddedImages stride_one_input(const Geometry& geometry, const Images<const float>& input,
                              float* scratch, int threads) {
  const int64_t stride = geometry.stride;
  if (stride == 1) {
    return {input, geometry.in_height, geometry.in_width, geometry.pad_top, geometry.pad_left};
  }
  const int64_t height = folded_height(geometry);
  const int64_t row_floats = folded_width(geometry) * geometry.depth();
  parallel(threads, [&](int thread, int team) {
    const Interval rows = Interval{0, geometry.batch * height}.part(thread, team);
    for (int64_t index = rows.first; index < rows.end; ++index) {
      float* const to = scratch + index * row_floats;
      std::fill_n(to, row_floats, 0.0F);
      for (int64_t phase = 0; phase < stride * stride; ++phase) {
        const int64_t row = index % height * stride + phase / stride - geometry.pad_top;
        if (row < 0 || row >= geometry.in_height) continue;
        fold_phase(geometry, input, input.at(index / height, row, 0),
                   phase % stride - geometry.pad_left, to + phase * geometry.in_channels);
      }
    }
  });
  return {
      {scratch, height * row_floats, row_floats, geometry.depth()}, height, folded_width(geometry)};
}

}  // namespace tenon::native::winograd
