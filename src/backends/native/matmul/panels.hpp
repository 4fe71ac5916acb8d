#pragma once

#include <array>

#include "backends/native/matmul/gemm.hpp"

// f32 products on the register tile, for operands that change with every call. The right one is
// packed into panels on its way in, and the left one is read with any strides. All of this stays on
// the calling thread.

namespace tenon::native {

/// The columns of a panel.
int64_t panel_columns();

/// The rows of a whole tile.
inline constexpr int64_t panel_tile_rows = 6;

/// The floats that a packed matrix takes.
int64_t panels_size(int64_t terms, int64_t columns);

/// Packs b [terms, columns] to aligned memory, and fills the last panel with zeros.
void pack_panels(Operand<float> b, int64_t terms, int64_t columns, float* panels);

/// Copies a [rows, terms] to rows of `stride` floats, and fills their last vectors with zeros.
void pack_rows(Operand<float> a, int64_t rows, int64_t terms, float* to, int64_t stride);

/// Brings a matrix into the second cache, a line at a time.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(Operand<float> matrix, int64_t rows, int64_t columns) {
    const bool by_rows = matrix.column_stride == 1;
    const int64_t length = by_rows ? columns : rows;
    at_ = reinterpret_cast<uintptr_t>(matrix.data);
    run_bytes_ = (length * sizeof(float) + line - 1) / line * line;
    run_end_ = at_ + run_bytes_;
    stride_ = (by_rows ? matrix.row_stride : matrix.column_stride) * sizeof(float);
    runs_ = by_rows ? rows : columns;
  }

  /// Gives false if all has been fetched.
  bool fetch_line() {
    if (runs_ == 0) return false;
    __builtin_prefetch(reinterpret_cast<const void*>(at_), 0, 2);
    at_ += line;
    if (at_ != run_end_) return true;
    run_end_ += stride_;
    at_ = run_end_ - run_bytes_;
    --runs_;
    return true;
  }

 private:
  static constexpr uintptr_t line = 64;
  uintptr_t at_ = 0;
  uintptr_t run_end_ = 0;
  uintptr_t run_bytes_ = 0;
  uintptr_t stride_ = 0;
  int64_t runs_ = 0;
};

/// y = addend + a times the first terms and columns of a packed matrix.
struct PanelProduct {
  GemmSize size;  ///< With at least one term.
  Operand<float> a;
  const float* panels;
  int64_t packed_terms;
  float* y;
  int64_t y_stride;
  const float* addend = nullptr;  ///< It may be y, or null for zeros.
  int64_t addend_stride = 0;      ///< 0 for a bias.
  /// What the tiles fetch as they go, the first before the second.
  std::array<Lookahead, 2> ahead = {};
};

/// A result's bits depend only on its own row of a, its column and its addend. Gives what is
/// left of the second lookahead.
Lookahead multiply_panels(const PanelProduct& product);

}  // namespace tenon::native
