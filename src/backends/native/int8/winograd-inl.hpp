// The loops of Int8Winograd. Include it after <hwy/highway.h>.

#if defined(TENON_NATIVE_INT8_WINOGRAD_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_INT8_WINOGRAD_INL_HPP
#undef TENON_NATIVE_INT8_WINOGRAD_INL_HPP
#else
#define TENON_NATIVE_INT8_WINOGRAD_INL_HPP
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "backends/native/int8/finish-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

inline constexpr hn::Repartition<int16_t, D> dh;
using Halves = hn::Vec<decltype(dh)>;

/// One axis of a window, to the points 0, 1, -1, 2, -2 and infinity. `in` and `out` take positions.
template <class In, class Out>
HWY_INLINE void to_points(const In& in, const Out& out) {
  const Halves x[] = {in(0), in(1), in(2), in(3), in(4), in(5)};
  const Halves even = x[4] - x[2];
  const Halves odd = (x[3] - x[1]) + (x[3] - x[1]);
  const Halves wide_even = x[4] - hn::ShiftLeft<2>(x[2]);
  const Halves wide_odd = x[3] - hn::ShiftLeft<2>(x[1]);
  out(0, hn::ShiftLeft<2>(x[0] - x[2]) + even);
  out(1, wide_even + wide_odd);
  out(2, wide_even - wide_odd);
  out(3, even + odd);
  out(4, even - odd);
  out(5, x[5] - x[3] - (odd + odd));
}

/// Back to 24 times four pixels. The last point still lacks a factor of 4.
template <class In, class Out>
HWY_INLINE void from_points(const In& in, const Out& out) {
  const Integers m[] = {in(0), in(1), in(2), in(3), in(4), in(5)};
  const Integers near_even = m[1] + m[2];
  const Integers near_odd = m[1] - m[2];
  const Integers far_even = m[3] + m[4];
  const Integers far_odd = (m[3] - m[4]) + (m[3] - m[4]);
  out(0, m[0] + near_even + far_even);
  out(1, near_odd + far_odd);
  out(2, near_even + hn::ShiftLeft<2>(far_even));
  out(3, near_odd + hn::ShiftLeft<2>(far_odd + m[5]));
}

/// Writes the windows of a block to its scratch, as [point, tile, channel].
HWY_FLATTEN inline void transform_block(const Int8Layer& layer, const Int8Block& block) {
  constexpr int span = Int8Winograd::span;
  const Int8Winograd shape = *layer.winograd;
  const int64_t point_stride = shape.window_bytes(block.rows) / 2;
  const int64_t line_stride = layer.source.segments[1];
  // The other points do not see a constant.
  const Halves excess = hn::Set(dh, byte_centre * Int8Winograd::points);
  for (int64_t tile = 0; tile < block.rows; ++tile) {
    for (int64_t channel = 0; channel < shape.channels; channel += 2 * lanes) {
      const uint8_t* from = block.x + block.offsets[tile] + channel;
      Halves half[span][span];
      for (int i = 0; i < span; ++i, from += line_stride) {
        to_points(
            [&](int j) HWY_ATTR {
              const hn::Rebind<uint8_t, decltype(dh)> bytes;
              return hn::PromoteTo(dh, hn::LoadU(bytes, from + j * shape.channels));
            },
            [&](int j, Halves value) HWY_ATTR { half[j][i] = value; });
      }
      int16_t* to = reinterpret_cast<int16_t*>(block.work + tile * shape.row_bytes) + channel;
#pragma GCC unroll 6
      for (int j = 0; j < span; ++j, to += point_stride) {
        to_points([&](int i) HWY_ATTR { return half[j][i]; },
                  [&](int i, Halves value) HWY_ATTR {
                    if (i == 1 && j == 1) value = value - excess;
                    hn::Store(value, dh, to + i * span * point_stride);
                  });
      }
    }
  }
}

/// Writes [4, 4, width] sums: those of one tile's products, plus `before`, whose pixels lie
/// `before_stride` apart.
HWY_NOINLINE HWY_FLATTEN inline void sum_tile(const int32_t* products, int64_t point_stride,
                                              int64_t width, const int32_t* before,
                                              int64_t before_stride, int32_t* sums) {
  constexpr int span = Int8Winograd::span;
  constexpr int tile = Int8Winograd::tile;
  constexpr int32_t ninth = 0x38E38E39;
  static_assert(static_cast<uint32_t>(ninth) * 9 == 1);
  for (int64_t column = 0; column < width; column += lanes) {
    Integers half[tile][span];
    const int32_t* from = products + column;
#pragma GCC unroll 6
    for (int j = 0; j < span; ++j, from += point_stride) {
      from_points([&](int i) HWY_ATTR { return hn::Load(di, from + i * span * point_stride); },
                  [&](int i, Integers value) HWY_ATTR { half[i][j] = value; });
    }
#pragma GCC unroll 4
    for (int i = 0; i < tile; ++i) {
      from_points([&](int j) HWY_ATTR { return half[i][j]; },
                  [&](int j, Integers value) HWY_ATTR {
                    const int pixel = i * tile + j;
                    const Integers sum = hn::ShiftRight<6>(value * hn::Set(di, ninth));
                    hn::Store(sum + hn::Load(di, before + pixel * before_stride + column), di,
                              sums + pixel * width + column);
                  });
    }
  }
}

HWY_INLINE TileLoops pair_loops([[maybe_unused]] const Int8Layer& layer) {
#if HWY_TARGET == HWY_AVX3
  if (layer.dots == ByteDots::vnni) return tile_loops<Method::vnni_pairs, vnni_rows>();
#endif
  return tile_loops<Method::pairs, pair_rows>();
}

/// Multiplies some tiles by one part of a panel, point by point, and fetches the weights that
/// follow.
inline void multiply_points(const Int8Layer& layer, const Int8Block& block, Share tiles,
                            const PanelPlace& panel, int64_t part, int32_t* products) {
  HWY_ALIGN static constexpr int32_t zeros[panel_width] = {};
  static constexpr int64_t one_segment = 0;
  const Int8Winograd& shape = *layer.winograd;
  const TileLoops loops = pair_loops(layer);
  const RowTiles cut(tiles.end - tiles.begin, loops.most_rows);
  std::array<int64_t, std::max(vnni_rows, pair_rows)> offsets{};
  for (int64_t row = 0; row < loops.most_rows; ++row) offsets[row] = row * shape.row_bytes;
  const int64_t first_channel = part * shape.part_channels;
  const int64_t pairs = ceil_div(std::min(shape.part_channels, shape.channels - first_channel), 2);
  const int64_t point_weights = shape.part_channels / 2 * panel.width;
  const int64_t step = std::min<int64_t>(ceil_div(panel.width * quad, 2 * cut.count), 64);
  const int32_t* weights = panel.weights + part * Int8Winograd::points * point_weights;
  const uint8_t* x = block.work + tiles.begin * shape.row_bytes + 2 * first_channel;
  for (int64_t point = 0; point < Int8Winograd::points; ++point) {
    const auto next = reinterpret_cast<uintptr_t>(weights + point_weights);
    for (int64_t i = 0; i < cut.count; ++i) {
      const int64_t row = cut.first_row(i);
      loops.of(cut.first_row(i + 1) - row, panel.width / lanes)(
          {x + row * shape.row_bytes, offsets.data(), &one_segment, 1, pairs * quad, weights, zeros,
           nullptr, products + row * panel.width, next + 2 * i * pairs * step, step});
    }
    weights += point_weights;
    x += shape.window_bytes(block.rows);
    products += Int8Winograd::product_bytes(tiles.end - tiles.begin, panel.width) / quad;
  }
}

inline void run_winograd_task(const Int8Layer& layer, const Buffers& buffers, Int8Block& block,
                              const Int8Task& task) {
  constexpr int64_t side = Int8Winograd::tile;
  const Int8Winograd& shape = *layer.winograd;
  const PanelPlace panel(layer, buffers, 0, task.panel);
  const Finisher finish(layer, buffers);
  const Channels channels(layer, buffers, panel, finish.gain());
  const Share own = share_of(block.rows, task.slice, task.slices);
  const int64_t point_stride = Int8Winograd::product_bytes(own.end - own.begin, panel.width) / quad;
  auto* const products = reinterpret_cast<int32_t*>(
      block.work + Int8Winograd::points * shape.window_bytes(block.rows));
  int32_t* const kept = products + Int8Winograd::points * point_stride;
  const int64_t image = block.y_row / layer.source.rows();
  const int64_t first_tile = block.y_row % layer.source.rows() + own.begin;

  for (int64_t part = 0; part < shape.parts; ++part) {
    multiply_points(layer, block, own, panel, part, products);
    for (int64_t i = 0; i < own.end - own.begin; ++i) {
      const int64_t top = (first_tile + i) / shape.tiles_across * side;
      const int64_t left = (first_tile + i) % shape.tiles_across * side;
      int32_t* const sums = kept + (shape.parts > 1 ? i : 0) * side * side * panel.width;
      sum_tile(products + i * panel.width, point_stride, panel.width,
               part == 0 ? channels.starts : sums, part == 0 ? 0 : panel.width, sums);
      if (part + 1 < shape.parts) continue;
      for (int64_t line = 0; line < std::min(side, shape.height - top); ++line) {
        const int64_t pixel = (image * shape.height + top + line) * shape.breadth + left;
        finish({sums + line * side * panel.width, std::min(side, shape.breadth - left),
                panel.columns, pixel * layer.y_stride() + panel.channel},
               channels);
      }
    }
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
