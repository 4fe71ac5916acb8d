#include "backends/native/conv/winograd/fold.hpp"

#include <algorithm>

#include "core/parallel.hpp"

namespace tenon::native::winograd {
namespace {

int64_t folded_height(const Geometry& geometry) {
  return geometry.out_height + geometry.taps() - 1;
}

int64_t folded_width(const Geometry& geometry) { return geometry.out_width + geometry.taps() - 1; }

/// Copies every stride-th pixel of an input row, from column `left` on, into a folded row.
template <class T>
void fold_phase(const Geometry& geometry, const Images<const void>& input, const T* row,
                int64_t left, T* to) {
  const int64_t stride = geometry.stride;
  const int64_t depth = geometry.depth();
  const int64_t channels = geometry.in_channels;
  const int64_t first = left < 0 ? ceil_div(-left, stride) : 0;
  const int64_t remaining = std::max<int64_t>(geometry.in_width - left, 0);
  const int64_t end = std::min(folded_width(geometry), ceil_div(remaining, stride));
  if (input.channel_stride == 1 && channels * sizeof(T) >= line_bytes) {
    for (int64_t x = first; x < end; ++x) {
      std::copy_n(row + (left + x * stride) * input.pixel_stride, channels, to + x * depth);
    }
    return;
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    const T* const plane = row + channel * input.channel_stride;
    for (int64_t x = first; x < end; ++x) {
      to[x * depth + channel] = plane[(left + x * stride) * input.pixel_stride];
    }
  }
}

template <class T>
void fold_rows(const Geometry& geometry, const Images<const void>& input, Interval rows,
               T* folded) {
  const int64_t stride = geometry.stride;
  const int64_t height = folded_height(geometry);
  const int64_t row_size = folded_width(geometry) * geometry.depth();
  for (int64_t index = rows.first; index < rows.end; ++index) {
    T* const to = folded + index * row_size;
    std::fill_n(to, row_size, T{});
    for (int64_t phase = 0; phase < stride * stride; ++phase) {
      const int64_t row = index % height * stride + phase / stride - geometry.pad_top;
      if (row < 0 || row >= geometry.in_height) continue;
      fold_phase(geometry, input, static_cast<const T*>(input.at(index / height, row, 0)),
                 phase % stride - geometry.pad_left, to + phase * geometry.in_channels);
    }
  }
}

}  // namespace

int64_t folded_floats(const Geometry& geometry) {
  if (geometry.stride == 1) return 0;
  const int64_t elements =
      geometry.batch * folded_height(geometry) * folded_width(geometry) * geometry.depth();
  return odd_lines(ceil_div(elements, geometry.dtype == DType::bf16 ? 2 : 1));
}

PaddedImages stride_one_input(const Geometry& geometry, const Images<const void>& input,
                              void* scratch, int threads) {
  if (geometry.stride == 1) {
    return {input, geometry.in_height, geometry.in_width, geometry.pad_top, geometry.pad_left};
  }
  const int64_t height = folded_height(geometry);
  const int64_t width = folded_width(geometry);
  parallel(threads, [&](int thread, int team) {
    const Interval rows = Interval{0, geometry.batch * height}.part(thread, team);
    if (geometry.dtype == DType::bf16)
      fold_rows(geometry, input, rows, static_cast<BFloat16*>(scratch));
    else
      fold_rows(geometry, input, rows, static_cast<float*>(scratch));
  });
  const int64_t depth = geometry.depth();
  return {
      {scratch, input.element_bytes, height * width * depth, width * depth, depth}, height, width};
}

}  // namespace tenon::native::winograd
