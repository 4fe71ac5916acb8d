#include <algorithm>
#include <array>
#include <numeric>

#include "backends/native/int8/layer.hpp"

namespace tenon::native {
namespace {

constexpr int64_t span = Int8Winograd::span;

/// One axis of a filter at each point, times 24. The last has only 6, so that all fit i16.
std::array<int, span> filter_points(int a, int b, int c) {
  return {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
}

/// Transforms the 3x3 taps that lie `tap_stride` apart.
void pack_filter(const int8_t* taps, int64_t tap_stride, int16_t* to, int64_t point_stride) {
  const auto line = [&](int64_t first) {
    return filter_points(taps[first * tap_stride], taps[(first + 1) * tap_stride],
                         taps[(first + 2) * tap_stride]);
  };
  const std::array lines = {line(0), line(3), line(6)};
  for (int64_t j = 0; j < span; ++j) {
    const std::array<int, span> column = filter_points(lines[0][j], lines[1][j], lines[2][j]);
    for (int64_t i = 0; i < span; ++i)
      to[(i * span + j) * point_stride] = static_cast<int16_t>(column[i]);
  }
}

/// From [count, 3, 3, channels] to [parts, points, pairs, width, 2], and then each filter's sum.
void pack_panel(const Int8Winograd& shape, const int8_t* filters, int64_t count, int64_t width,
                int16_t* to) {
  const int64_t terms = 9 * shape.channels;
  const int64_t point_stride = shape.part_channels * width;
  const int64_t size = shape.parts * Int8Winograd::points * point_stride;
  std::fill_n(to, size, 0);
  for (int64_t channel = 0; channel < shape.channels; ++channel) {
    const int64_t within = channel % shape.part_channels;
    int16_t* const first = to +
                           channel / shape.part_channels * Int8Winograd::points * point_stride +
                           within / 2 * 2 * width + within % 2;
    for (int64_t i = 0; i < count; ++i)
      pack_filter(filters + i * terms + channel, shape.channels, first + 2 * i, point_stride);
  }
  auto* const sums = reinterpret_cast<int32_t*>(to + size);
  std::fill_n(sums, width, 0);
  for (int64_t i = 0; i < count; ++i)
    sums[i] = std::accumulate(filters + i * terms, filters + (i + 1) * terms, 0);
}

}  // namespace

bool Int8Winograd::fits(const ConvGeometry& geometry, const Call& call) {
  const Window& window = geometry.window;
  return window.kernel == Dims{3, 3} && window.stride.product() == 1 &&
         window.dilation.product() == 1 && geometry.groups == 1 &&
         geometry.terms() <= most_quantized_terms && call.inputs[slot::weight].dtype == DType::i8 &&
         !call.inputs[slot::weight_zero_point];
}

Int8Winograd::Int8Winograd(const ConvGeometry& geometry)
    : height(geometry.output[0]),
      breadth(geometry.output[1]),
      tiles_across(ceil_div(breadth, tile)),
      channels(geometry.in_channels),
      parts(ceil_div(channels, most_part_channels)),
      part_channels(round_up(ceil_div(channels, parts), 2)),
      row_bytes(round_up(2 * channels, 64)) {}

ConvGeometry Int8Winograd::tiled(ConvGeometry geometry) const {
  geometry.window.kernel = {span, span};
  geometry.window.stride = {tile, tile};
  geometry.output = {ceil_div(height, tile), tiles_across};
  return geometry;
}

Panels Int8Winograd::panels(int64_t out_channels, int64_t lanes, int64_t width) const {
  return {1, out_channels, parts * points, 2 * part_channels, lanes, width};
}

std::shared_ptr<const Packing> Int8Winograd::packing(const Panels& panels) const {
  Packing packing{Form::of<Int8Winograd>(panels.channels, channels, panels.lanes, panels.width),
                  static_cast<size_t>(panels.offset(1, 0))};
  packing.pack = [shape = *this, panels](const void* weight, void* packed) {
    parallel_for(panels.per_matrix(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const int64_t first = panel * panels.width;
        const int64_t count = std::min(panels.width, panels.channels - first);
        pack_panel(shape, static_cast<const int8_t*>(weight) + first * 9 * shape.channels, count,
                   round_up(count, panels.lanes),
                   static_cast<int16_t*>(packed) + panels.offset(0, panel) / 2);
      }
    });
  };
  return std::make_shared<const Packing>(std::move(packing));
}

bool Int8Winograd::is_faster(const Panels& direct, ByteDots dots) const {
  // Arm has no such instruction for 16 bits.
  if (dots == ByteDots::i8mm || dots == ByteDots::dotprod) return false;
  const bool has_vnni = dots == ByteDots::vnni;
  // Costs are those of one vector of y's channels, in multiplications.
  const double widening_cost = direct.is_ordered ? 2 : 3;
  constexpr double part_cost = 300;
  const double direct_cost = (has_vnni ? 1 : widening_cost) * height * breadth * direct.quads();
  const int64_t tiles = ceil_div(height, tile) * tiles_across;
  const double products = 0.5 * std::max(tiles, least_tiles) * points * parts * part_channels;
  const double transforms =
      parts * part_cost + transform_cost(direct.lanes) / ceil_div(direct.channels, direct.lanes);
  return products + tiles * transforms < direct_cost;
}

}  // namespace tenon::native
