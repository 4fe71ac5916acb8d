#include "backends/native/matmul/panels.hpp"

#include <algorithm>

#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/matmul/panels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/matmul/tile-inl.hpp"
#include "backends/native/simd/square-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::panels {
namespace {

constexpr int64_t width = widest_panel * lanes;
constexpr int tall = panel_tile_rows;
constexpr int low = 4;
static_assert(rows_in_registers(widest_panel) >= tall);

/// Copies a matrix to aligned rows, and fills the last vector of each with zeros.
HWY_NOINLINE HWY_FLATTEN void copy_matrix(const Operand<float> from, int64_t rows, int64_t columns,
                                          float* to, int64_t stride) {
  if (from.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      for_vectors(columns, [&](int64_t i, int64_t count) HWY_ATTR {
        store(load(from.data + row * from.row_stride + i, count), to + row * stride + i);
      });
    }
    return;
  }
  for (int64_t column = 0; column < columns; column += lanes) {
    const int64_t count = std::min(lanes, columns - column);
    int64_t row = 0;
    for (; count == lanes && from.row_stride == 1 && row + lanes <= rows; row += lanes) {
      transpose_square([&](int n) HWY_ATTR { return load(from.from(row, column + n).data); },
                       [&](int n, V own)
                           HWY_ATTR { store(own, to + (row + n) * stride + column); });
    }
    for (; row < rows; ++row) {
      float* const own = to + row * stride + column;
      store(all(0), own);
#pragma GCC unroll 1
      for (int64_t i = 0; i < count; ++i) own[i] = *from.from(row, column + i).data;
    }
  }
}

/// A tile that lies over the edge of the result.
HWY_NOINLINE HWY_FLATTEN void finish_edge(const float* sums, const PanelProduct& part, int64_t row,
                                          int64_t rows) {
  for (int64_t i = 0; i < rows; ++i, ++row, sums += width) {
    for_vectors(part.size.columns, [&](int64_t at, int64_t count) HWY_ATTR {
      V sum = load(sums + at);
      if (part.addend != nullptr)
        sum = sum + load(part.addend + row * part.addend_stride + at, count);
      store(sum, part.y + row * part.y_stride + at, count);
    });
  }
}

/// Rows [row, end) of a product of one panel: whole tiles, or fewer rows than one has.
template <int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_tiles(PanelProduct& part, int64_t row, int64_t end) {
  const int64_t rows = std::min<int64_t>(Rows, end - row);
  const bool is_whole = rows == Rows && part.size.columns == Vectors * lanes;
  // Rows that the tile lacks repeat its last one.
  int64_t offsets[Rows];
  for (int i = 0; i < Rows; ++i) offsets[i] = std::min<int64_t>(i, rows - 1) * part.a.row_stride;
  const int64_t step = part.a.column_stride;
  for (; row < end; row += Rows) {
    const float* a = part.a.data + row * part.a.row_stride;
    const float* panel = part.panels;
    RegisterTile<Rows, Vectors> sums;
    const auto add_term = [&]() HWY_ATTR {
      sums.add_from_panel([&](int i) HWY_ATTR { return a[offsets[i]]; }, panel);
      a += step;
      panel += width;
      // Else the compiler keeps an address for each row and term, and runs out of registers.
      asm("" : "+r"(a), "+r"(panel));
    };
    int64_t left = part.size.terms;
    if constexpr (Vectors == widest_panel) {
      const float* result = part.y + row * part.y_stride;
      for (int64_t unfetched = rows; left >= 4; left -= 4) {
        if (!part.ahead[0].fetch_line()) part.ahead[1].fetch_line();
        if (unfetched > 0) {
          for (int at = 0; at < width; at += 16) __builtin_prefetch(result + at, 1);
          if (--unfetched > 0) result += part.y_stride;
        }
        add_term();
        add_term();
        add_term();
        add_term();
      }
    }
#pragma GCC unroll 1
    for (; left > 0; --left) add_term();

    if (!is_whole) {
      HWY_ALIGN float held[Rows * width];
      sums.each([&](int i, int v, V sum) HWY_ATTR { store(sum, held + i * width + v * lanes); });
      finish_edge(held, part, row, rows);
      continue;
    }
    // Earlier sums join last, since each term would otherwise be rounded beside them.
    if (part.addend != nullptr) {
      const int64_t stride = part.addend_stride;
      const float* const addend = part.addend + row * stride;
      sums.each([&](int i, int v, V& sum)
                    HWY_ATTR { sum += load(addend + i * stride + v * lanes); });
    }
    const int64_t stride = part.y_stride;
    float* const y = part.y + row * stride;
    sums.each([&](int i, int v, V sum) HWY_ATTR { store(sum, y + i * stride + v * lanes); });
  }
}

void multiply_panel(PanelProduct& part) {
  static constexpr auto loops =
      table_of<widest_panel>([]<int N>() { return &multiply_tiles<tall, N + 1>; });
  const int64_t vectors = ceil_div(part.size.columns, lanes);
  const int64_t rows = part.size.rows;
  int64_t done = rows / tall * tall;
  const bool ends_low = vectors == widest_panel && rows - done <= low;
  // Two low tiles take the last eight rows.
  if (ends_low && done > 0 && rows - done == 2 * low - tall) done -= tall;
  if (done > 0) loops[vectors - 1](part, 0, done);
  if (done < rows)
    (ends_low ? multiply_tiles<low, widest_panel> : loops[vectors - 1])(part, done, rows);
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE::panels

namespace tenon::native::HWY_NAMESPACE {

int64_t columns_of_panel() { return panels::width; }

void copy_to_rows(Operand<float> a, int64_t rows, int64_t terms, float* to, int64_t stride) {
  panels::copy_matrix(a, rows, terms, to, stride);
}

void copy_to_panels(Operand<float> b, int64_t terms, int64_t columns, float* to) {
  using panels::width;
  for (int64_t column = 0; column < columns; column += width, to += terms * width) {
    const int64_t count = std::min(width, columns - column);
    if (count <= width - lanes) std::fill_n(to, terms * width, 0.0F);
    panels::copy_matrix(b.from(0, column), terms, count, to, width);
  }
}

Lookahead multiply_all_panels(const PanelProduct& product) {
  using panels::width;
  // A longer sum would drift, and its part of a panel would crowd the cache.
  constexpr int64_t stretch = 512;
  PanelProduct part = product;
  for (int64_t column = 0; column < product.size.columns; column += width) {
    part.size.columns = std::min(width, product.size.columns - column);
    part.y = product.y + column;
    part.addend = product.addend == nullptr ? nullptr : product.addend + column;
    part.addend_stride = product.addend_stride;
    for (int64_t term = 0; term < product.size.terms; term += stretch) {
      part.size.terms = std::min(stretch, product.size.terms - term);
      part.a = product.a.from(0, term);
      part.panels = product.panels + column * product.packed_terms + term * width;
      panels::multiply_panel(part);
      part.addend = part.y;
      part.addend_stride = part.y_stride;
    }
  }
  return part.ahead[1];
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(columns_of_panel);
HWY_EXPORT(copy_to_rows);
HWY_EXPORT(copy_to_panels);
HWY_EXPORT(multiply_all_panels);

int64_t panel_columns() { return HWY_DYNAMIC_DISPATCH(columns_of_panel)(); }

int64_t panels_size(int64_t terms, int64_t columns) {
  return round_up(terms * round_up(columns, panel_columns()), 16);
}

void pack_panels(Operand<float> b, int64_t terms, int64_t columns, float* panels) {
  HWY_DYNAMIC_DISPATCH(copy_to_panels)(b, terms, columns, panels);
}

void pack_rows(Operand<float> a, int64_t rows, int64_t terms, float* to, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(copy_to_rows)(a, rows, terms, to, stride);
}

Lookahead multiply_panels(const PanelProduct& product) {
  return HWY_DYNAMIC_DISPATCH(multiply_all_panels)(product);
}

}  // namespace tenon::native
#endif
