#include "backends/native/conv/direct/routines.hpp"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/conv/direct/routines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

using direct::Bounds;
using direct::Tiles;
using direct::WindowRow;

constexpr int floats_per_line = 64 / sizeof(float);

template <int Pixels, int Vectors>
HWY_INLINE void add_windows(Tiles& tiles, RegisterTile<Pixels, Vectors>& sums) {
  const float* x[Pixels];
#pragma GCC unroll 8
  for (int i = 0; i < Pixels; ++i) x[i] = tiles.pixels[i];
  const float* weight = tiles.weight;
  uintptr_t ahead = tiles.ahead;
  int64_t run = 0;
  do {
    int64_t k = tiles.offset + run * tiles.run_stride;
    const int64_t end = k + tiles.terms;
    do {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      ahead += tiles.ahead_step;
      sums.add_from_panel([&](int i) HWY_ATTR { return x[i][k]; }, weight);
      weight += Vectors * lanes;
    } while (++k < end);
  } while (++run < tiles.runs);
  tiles.ahead = ahead;
  tiles.pixels += Pixels;
}

template <int Panel, int Pixels, int Vectors>
HWY_INLINE void add_panels(const Tiles& tiles, RegisterTile<Pixels, Vectors>& sums) {
  const float* weight = tiles.weight;
  for (int64_t run = 0; run < tiles.runs; ++run) {
    const int64_t first = tiles.offset + run * tiles.run_stride;
    for (int64_t k = first; k < first + tiles.terms; ++k, weight += Panel * lanes) {
      sums.add([&](int i) HWY_ATTR { return all(tiles.pixels[i][k]); },
               [&](int v) HWY_ATTR {
                 return hn::Load(d, weight + v / Panel * tiles.panel_stride + v % Panel * lanes);
               });
    }
  }
}

template <int Pixels, int Vectors, int Panel = Vectors>
HWY_FLATTEN void multiply_tiles(int64_t tile_count, Tiles& tiles) {
  const int64_t last_count = tiles.filters - (Vectors - 1) * lanes;
  const auto count = [&](int vector) { return vector + 1 < Vectors ? lanes : last_count; };
  for (; tile_count > 0; --tile_count) {
    V biases[Vectors];
#pragma GCC unroll 12
    for (int v = 0; v < Vectors; ++v)
      biases[v] = tiles.bias != nullptr ? load(tiles.bias + v * lanes, count(v)) : hn::Zero(d);
    const float* const gains =
        HWY_TARGET == HWY_AVX3 && Panel <= direct::paired_panel ? tiles.gains : nullptr;
    RegisterTile<Pixels, Vectors> sums(
        [&](int, int v) HWY_ATTR { return gains == nullptr ? biases[v] : hn::Zero(d); });
    if constexpr (Vectors > Panel)
      add_panels<Panel>(tiles, sums);
    else
      add_windows(tiles, sums);

    if (gains != nullptr) {
      sums.each([&](int, int v, V& sum) HWY_ATTR {
        const V bias = tiles.bias != nullptr ? load(tiles.bias + v * lanes, count(v)) : hn::Zero(d);
        sum = hn::MulAdd(sum, hn::Load(d, gains + v * lanes), bias);
      });
    }
    // Stores could alias `tiles`, but not these copies.
    const V low = hn::Set(d, tiles.bounds.low);
    const V high = hn::Set(d, tiles.bounds.high);
    const int64_t y_stride = tiles.y_stride;
    const int64_t to_next = tile_count > 1 ? Pixels : 0;
    if (const float* addend = tiles.addend) {
      const int64_t stride = tiles.addend_stride;
      sums.each([&](int, int v, V& sum) HWY_ATTR {
        sum = sum + load(addend + v * lanes, count(v));
        if (v * lanes % floats_per_line == 0)
          __builtin_prefetch(addend + to_next * stride + v * lanes);
        if (v + 1 == Vectors) addend += stride;
      });
      tiles.addend = addend;
    }
    float* y = tiles.y;
    sums.each([&](int, int v, V sum) HWY_ATTR {
      store(bounded(sum, low, high), y + v * lanes, count(v));
      if (v * lanes % floats_per_line == 0) fetch_for_writing(y + to_next * y_stride + v * lanes);
      if (v + 1 == Vectors) y += y_stride;
    });
    tiles.y = y;
  }
}

void multiply_pixels(int64_t pixels, int64_t vectors, int64_t count, Tiles& tiles) {
  using Function = void (*)(int64_t, Tiles&);
  static constexpr auto table = table_of<8 * widest_panel>([]<int Index>() -> Function {
    if constexpr (Index % 8 < addressed_rows(Index / 8 + 1))
      return multiply_tiles<Index % 8 + 1, Index / 8 + 1>;
    return nullptr;
  });
  table[(vectors - 1) * 8 + pixels - 1](count, tiles);
}

template <int Panel>
void multiply_panels(int64_t pixels, Tiles& tiles) {
  if (pixels == 1) multiply_tiles<1, direct::panels_together(1) * Panel, Panel>(1, tiles);
  if (pixels == 2) multiply_tiles<2, direct::panels_together(2) * Panel, Panel>(1, tiles);
}

void multiply_together(int64_t pixels, int64_t vectors, Tiles& tiles) {
  if (vectors == widest_panel) return multiply_panels<widest_panel>(pixels, tiles);
  multiply_panels<direct::paired_panel>(pixels, tiles);
}

/// Each vector of x is loaded once per row of the window, and serves every output that it touches.
template <int Width, int Stride>
HWY_FLATTEN void depthwise_row(const WindowRow& given) {
  constexpr int pixels = 7;
  const WindowRow row = given;
  const V low = all(row.bounds.low);
  const V high = all(row.bounds.high);
  for (int64_t first = 0; first < row.y_width; first += pixels) {
    const int64_t left = first * Stride - row.padding;
    const int64_t lowest = -left;
    const int64_t beyond = row.x_width - left;
    for_vectors(row.channels, [&](int64_t channel, int64_t count) HWY_ATTR {
      V sums[pixels];
      const V bias = row.bias != nullptr ? load(row.bias + channel, count) : hn::Zero(d);
#pragma GCC unroll 8
      for (V& sum : sums) sum = bias;
#pragma GCC unroll 1
      for (int64_t h = 0; h < row.kernel_height; ++h) {
        if (row.x[h] == nullptr) continue;
        V taps[Width];
#pragma GCC unroll 8
        for (int w = 0; w < Width; ++w)
          taps[w] = load(row.weight + (h * Width + w) * row.channels + channel, count);
        int64_t at = left * row.x_stride + channel;
#pragma GCC unroll 32
        for (int column = 0; column < (pixels - 1) * Stride + Width; ++column, at += row.x_stride) {
          if (column >= beyond) break;
          if (column < Width - 1 && column < lowest) continue;
          const V x = load(row.x[h] + at, count);
#pragma GCC unroll 8
          for (int w = 0; w < Width; ++w) {
            const int i = (column - w) / Stride;
            if (column >= w && (column - w) % Stride == 0 && i < pixels)
              sums[i] = hn::MulAdd(x, taps[w], sums[i]);
          }
        }
      }
      float* y = row.y + first * row.y_stride + channel;
#pragma GCC unroll 8
      for (int i = 0; i < pixels; ++i, y += row.y_stride) {
        if (first + i >= row.y_width) break;
        store(bounded(sums[i], low, high), y, count);
      }
    });
  }
}

direct::RowFunction find_depthwise(int64_t width, int64_t stride) {
  if (stride > 2) return nullptr;
  switch (width) {
    case 3: return stride == 1 ? depthwise_row<3, 1> : depthwise_row<3, 2>;
    case 5: return stride == 1 ? depthwise_row<5, 1> : depthwise_row<5, 2>;
    case 7: return stride == 1 ? depthwise_row<7, 1> : nullptr;
    default: return nullptr;
  }
}

HWY_FLATTEN void max_pool_row(const WindowRow& given) {
  const WindowRow row = given;
  for (int64_t i = 0; i < row.y_width; ++i) {
    const int64_t left = i * row.stride - row.padding;
    const int64_t first = std::max<int64_t>(left, 0);
    const int64_t end = std::min(left + row.kernel_width, row.x_width);
    for_vectors(row.channels, [&](int64_t channel, int64_t count) HWY_ATTR {
      V largest = all(Bounds().low);
      for (int64_t h = 0; h < row.kernel_height; ++h) {
        for (int64_t column = first; row.x[h] != nullptr && column < end; ++column) {
          largest = hn::Max(largest, load(row.x[h] + column * row.x_stride + channel, count));
        }
      }
      store(largest, row.y + i * row.y_stride + channel, count);
    });
  }
}

HWY_FLATTEN void normalize(const float* x, const float* scale, const float* shift, int64_t channels,
                           Bounds bounds, float* y) {
  const V low = all(bounds.low);
  const V high = all(bounds.high);
  for_vectors(channels, [&](int64_t i, int64_t count) HWY_ATTR {
    const V scaled = hn::MulAdd(load(x + i, count), load(scale + i, count), load(shift + i, count));
    store(bounded(scaled, low, high), y + i, count);
  });
}

}  // namespace

const direct::Routines* direct_routines() {
  static constexpr direct::Routines routines{
      lanes,
      widest_panel,
      {0, addressed_rows(1), addressed_rows(2), addressed_rows(3), addressed_rows(4)},
      multiply_pixels,
      multiply_together,
      find_depthwise,
      max_pool_row,
      normalize};
  return &routines;
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(direct_routines);

const direct::Routines& direct::routines() { return *HWY_DYNAMIC_DISPATCH(direct_routines)(); }

}  // namespace tenon::native
#endif
