#include <algorithm>
#include <cstring>

#include "backends/native/int8/layer.hpp"

namespace tenon::native {
namespace {

/// A last quad or vector may be read this far beyond its segment.
constexpr int64_t slack = 64;

Source::Triple triple(const Dims& dims) { return {dims[0], dims[1], dims[2]}; }

void copy_flipped(const uint8_t* from, int64_t count, uint8_t flip, uint8_t* __restrict to) {
  if (flip == 0) {
    std::memcpy(to, from, count);
    return;
  }
  for (int64_t i = 0; i < count; ++i) to[i] = from[i] ^ flip;
}

}  // namespace

Source::Source(const ConvGeometry& geometry, DType dtype, bool reads_vectors)
    : input_(triple(as_3d(geometry.input))),
      output_(triple(as_3d(geometry.output))),
      outer_(3 - geometry.input.size()),
      pixel_bytes_(geometry.in_channels * static_cast<int64_t>(size_of(dtype))) {
  const Window window = geometry.window.as_3d();
  const bool joins_taps = geometry.groups == 1 && window.dilation[2] == 1;
  segment_terms = geometry.in_channels / geometry.groups * (joins_taps ? window.kernel[2] : 1);
  const bool reads_beyond = reads_vectors || (is_byte(dtype) && segment_terms % quad != 0);
  is_staged_ = geometry.has_padding() || dtype == DType::i8 || reads_beyond;
  stride_ = triple(window.stride);
  padding_ = triple(window.padding);
  int64_t pitch = pixel_bytes_;
  for (size_t axis = 3; axis-- > 0;) {
    reach_[axis] = window.reach(axis);
    extent_[axis] = is_staged_ ? (output_[axis] - 1) * stride_[axis] + reach_[axis] : input_[axis];
    pitch_[axis] = pitch;
    pitch = checked_multiply(pitch, extent_[axis]);
  }
  Dims taps = window.kernel;
  if (joins_taps) taps[2] = 1;
  if (outer_ < 2 && geometry.has_padding()) {
    outer_taps_ = taps[outer_];
    outer_dilation_ = window.dilation[outer_];
  }
  for_each_index(taps, [&](const Dims& tap, int64_t /*position*/) {
    int64_t& offset = segments.emplace_back(0);
    for (size_t axis = 0; axis < 3; ++axis)
      offset += tap[axis] * window.dilation[axis] * pitch_[axis];
  });
}

double Source::staging_bytes(int64_t count) const {
  if (!is_staged_) return 0;
  const int64_t slices =
      std::min(ceil_div(count - 1, rows() / output_[outer_]), output_[outer_] - 1);
  return 1.0 * (slices * stride_[outer_] + reach_[outer_]) * pitch_[outer_] + slack;
}

Share Source::live_segments(Share rows) const {
  const int64_t per_slice = outer_ == 0 ? output_[1] * output_[2] : output_[2];
  const int64_t low = rows.begin / per_slice * stride_[outer_] - padding_[outer_];
  const int64_t high = (rows.end - 1) / per_slice * stride_[outer_] - padding_[outer_];
  int64_t first = 0;
  int64_t last = outer_taps_ - 1;
  while (first < last && high + first * outer_dilation_ < 0) ++first;
  while (first < last && low + last * outer_dilation_ >= input_[outer_]) --last;
  const int64_t per_tap = std::ssize(segments) / outer_taps_;
  return {first * per_tap, (last + 1) * per_tap};
}

void Source::stage(const uint8_t* image, Triple first, Triple count, const Grid& grid,
                   uint8_t* to) const {
  const int64_t begin = std::clamp<int64_t>(-first[2], 0, count[2]) * pixel_bytes_;
  const int64_t end = std::clamp<int64_t>(input_[2] - first[2], 0, count[2]) * pixel_bytes_;
  const int64_t line = count[2] * pixel_bytes_;
  for (int64_t depth = first[0]; depth < first[0] + count[0]; ++depth) {
    for (int64_t row = first[1]; row < first[1] + count[1]; ++row, to += line) {
      if (depth < 0 || depth >= input_[0] || row < 0 || row >= input_[1] || begin == end) {
        std::memset(to, grid.zero, line);
        continue;
      }
      const int64_t pixel = (depth * input_[1] + row) * input_[2] + first[2];
      std::memset(to, grid.zero, begin);
      copy_flipped(image + (pixel * pixel_bytes_ + begin), end - begin, grid.flip, to + begin);
      std::memset(to + end, grid.zero, line - end);
    }
  }
  std::memset(to, 0, slack);
}

const uint8_t* Source::locate(const uint8_t* image, Share rows, const Grid& grid, uint8_t* staging,
                              int64_t* offsets) const {
  int64_t origin = 0;
  if (is_staged_) {
    const int64_t per_slice = this->rows() / output_[outer_];
    const int64_t start = rows.begin / per_slice * stride_[outer_];
    Triple first = {-padding_[0], -padding_[1], -padding_[2]};
    Triple count = extent_;
    first[outer_] += start;
    count[outer_] = (rows.end - 1) / per_slice * stride_[outer_] + reach_[outer_] - start;
    stage(image, first, count, grid, staging);
    origin = start * pitch_[outer_];
  }
  const int64_t step = output_[2] > 1 ? stride_[2] * pitch_[2] : 0;
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t line = row / output_[2];
    const int64_t start = line / output_[1] * stride_[0] * pitch_[0] +
                          line % output_[1] * stride_[1] * pitch_[1] - origin;
    const int64_t end = std::min(rows.end, (line + 1) * output_[2]);
    for (; row < end; ++row) *offsets++ = start + (row - line * output_[2]) * step;
  }
  return is_staged_ ? staging : image;
}

}  // namespace tenon::native
