// The gradient of a linear layer on blocks at its input. Include it after <hwy/highway.h>.
//
// It sums over the weight's rows, which lie across the lanes of the packed form. So a part of the
// weight at a time is decoded and transposed, into panels that the layer's own tile multiplies by.

#if defined(TENON_NATIVE_BLOCKS_BACKWARD_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_BLOCKS_BACKWARD_INL_HPP
#undef TENON_NATIVE_BLOCKS_BACKWARD_INL_HPP
#else
#define TENON_NATIVE_BLOCKS_BACKWARD_INL_HPP
#endif

#include "backends/native/blocks/tiles-inl.hpp"
#include "backends/native/simd/square-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::blocks {

/// From a vector of columns to the next, among the transposed values.
inline constexpr int64_t turned_stride = backward_depth * lanes;

/// Transposes whole units, given as a vector for each term.
HWY_NOINLINE HWY_FLATTEN inline void turn_units(const float* values, int64_t units, float* turned) {
  for (int64_t k = 0; k < units * unit_terms; k += lanes, turned += turned_stride) {
    transpose_square([&](int n) HWY_ATTR { return load(values + (k + n) * lanes); },
                     [&](int n, V column) HWY_ATTR { hn::Store(column, d, turned + n * lanes); });
  }
}

template <class T>
HWY_INLINE void widen_terms(const uint8_t* panel, Share terms, float* values) {
  for (int64_t k = terms.begin; k < terms.end; ++k, values += lanes)
    hn::Store(load(reinterpret_cast<const T*>(panel) + k * lanes), d, values);
}

/// Decodes and transposes some units of one panel.
HWY_NOINLINE inline void turn_panel(const BackwardProduct& product, int64_t panel, Share units,
                                    float* turned) {
  const BlockPanels& panels = product.panels;
  const BlockGeometry& weight = panels.geometry;
  const uint8_t* const start = product.weight.data + panel * panels.panel_bytes;
  HWY_ALIGN float decoded[slice_terms * lanes];
  for (int64_t unit = units.begin, end = 0; unit < units.end; unit = end) {
    end = std::min(round_up(unit + 1, slice_units), units.end);
    const Share terms{unit * unit_terms, std::min(end * unit_terms, weight.terms)};
    const float* values = decoded;
    if (!weight.is_dense()) {
      PanelSlice slice(panels, product.weight, panel, unit - unit % slice_units);
      slice.skipped = unit - slice.first;
      slice.units = end - slice.first;
      value_decoder(panels)(panels, product.weight, slice, decoded, lanes);
    } else if (weight.dtype == DType::f32 && terms.end == end * unit_terms) {
      values = reinterpret_cast<const float*>(start) + terms.begin * lanes;
    } else {
      if (weight.dtype == DType::f32) widen_terms<float>(start, terms, decoded);
      if (weight.dtype == DType::f16) widen_terms<Float16>(start, terms, decoded);
      if (weight.dtype == DType::bf16) widen_terms<BFloat16>(start, terms, decoded);
      std::fill(decoded + (terms.end - terms.begin) * lanes,
                decoded + (end - unit) * unit_terms * lanes, 0.0F);
    }
    turn_units(values, end - unit, turned + (unit - units.begin) * unit_terms * backward_depth);
  }
}

/// Hands out a fetcher for each of some tiles, which between them bring in some units of the next
/// `backward_depth` rows of the weight.
class PanelFetchers {
 public:
  PanelFetchers(const BackwardProduct& product, int64_t first_row, Share units, int64_t tiles,
                int64_t steps_in_tile)
      : panels_(product.panels),
        start_(product.weight.data + units.begin * (panels_.panel_bytes / panels_.units)),
        bytes_((units.end - units.begin) * (panels_.panel_bytes / panels_.units)),
        panel_(first_row / lanes),
        tiles_each_(std::max<int64_t>(tiles / (backward_depth / lanes), 1)),
        steps_(std::max<int64_t>(tiles_each_ * steps_in_tile, 1)) {}

  Fetcher& next() {
    if (left_-- == 0) {
      const int64_t panel = std::min(panel_++, panels_.panels - 1);
      fetcher_ = {start_ + panel * panels_.panel_bytes, bytes_, steps_};
      left_ = tiles_each_ - 1;
    }
    return fetcher_;
  }

 private:
  const BlockPanels& panels_;
  const uint8_t* start_;
  int64_t bytes_;
  int64_t panel_;
  int64_t tiles_each_;
  int64_t steps_;
  int64_t left_ = 0;
  Fetcher fetcher_{nullptr, 0, 1};
};

/// Beside the weight, each step fetches a line of four rows of dy. Fetched all at once before a
/// tile, those lines would hold it up.
struct RowFetcher {
  template <int64_t Bytes>
  HWY_INLINE void fetch(const void* now) {
    weight.fetch<Bytes>(now);
    __builtin_prefetch(rows + step % quad * stride + step * quad);
    ++step;
  }

  Fetcher weight;
  const float* rows;
  size_t stride;
  size_t step = 0;
};

HWY_INLINE void multiply_backward(const BackwardProduct& product, const BackwardTask& task) {
  constexpr int64_t tile_columns = tile_panels * lanes;
  constexpr int64_t line = 64 / sizeof(float);
  const int64_t terms = product.panels.geometry.rows;
  const int64_t first_column = task.units.begin * unit_terms;
  const int64_t columns = std::min(task.units.end * unit_terms, product.features) - first_column;
  const int64_t column_tiles = ceil_div(columns, tile_columns);
  const int64_t row_tiles = ceil_div(task.rows.end - task.rows.begin, float_rows);

  for (int64_t first = 0; first < terms; first += backward_depth) {
    const int64_t depth = std::min(backward_depth, terms - first);
    for (int64_t term = 0; term < depth; term += lanes)
      turn_panel(product, (first + term) / lanes, task.units, task.scratch + term * lanes);
    const bool is_last = first + depth == terms;
    PanelFetchers fetchers(product, is_last ? 0 : first + depth,
                           is_last ? task.next_units : task.units, row_tiles * column_tiles,
                           depth / quad);

    for (int64_t i = 0; i < row_tiles; ++i) {
      const int64_t row = task.rows.begin + i * float_rows;
      const int64_t rows = std::min<int64_t>(float_rows, task.rows.end - row);
      const float* const dy = product.dy + row * terms + first;
      // The next tile's, of which each column tile fetches some.
      const float* const ahead = i + 1 < row_tiles ? dy + rows * terms : dy;
      for (int64_t column = 0; column < columns; column += tile_columns) {
        float* const corner = product.dx + row * product.features + first_column + column;
        for (int64_t r = 0; r < rows; ++r) {
          for (int64_t k = 0; k < tile_columns; k += line)
            __builtin_prefetch(corner + r * product.features + k, 1);
        }
        V sums[float_rows * tile_panels];
        const float* const turned = task.scratch + column * backward_depth;
        Fetcher& weight = fetchers.next();
        if (rows == float_rows) {
          RowFetcher both{weight, ahead + column / tile_columns % 2 * (float_rows - quad) * terms,
                          static_cast<size_t>(terms)};
          multiply_values<float, float_rows, tile_panels>(dy, terms, depth, turned, turned_stride,
                                                          both, sums);
          weight = both.weight;
        } else {
          float_tiles<float>[rows - 1](dy, terms, depth, turned, turned_stride, weight, sums);
        }
        for (int v = 0; v < tile_panels && column + v * lanes < columns; ++v) {
          const int64_t count = std::min(lanes, columns - column - v * lanes);
          float* dx = corner + v * lanes;
          for (int64_t r = 0; r < rows; ++r, dx += product.features) {
            const V sum = sums[r * tile_panels + v];
            store(first == 0 ? sum : sum + load(dx, count), dx, count);
          }
        }
      }
    }
  }
}

}  // namespace tenon::native::HWY_NAMESPACE::blocks
HWY_AFTER_NAMESPACE();

#endif
