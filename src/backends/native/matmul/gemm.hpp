#pragma once

#include "backends/native/team/team.hpp"
#include "ops/epilogue.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// A matrix whose rows, or whose columns, are each consecutive in memory.
template <class T>
struct Operand {
  const T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  Operand transposed() const { return {data, column_stride, row_stride}; }
  /// The part from this row and column on.
  Operand from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

struct GemmSize {
  int64_t rows;
  int64_t columns;
  int64_t terms;

  double multiply_adds() const { return 1.0 * rows * columns * terms; }
};

enum class Into : uint8_t { overwrite, add };

/// y [rows, columns] = or += a [rows, terms] times b [terms, columns], for float and double. Inside
/// a parallel region it stays on the calling thread.
template <class T>
void gemm(const GemmSize& size, Operand<T> a, Operand<T> b, T* y, int64_t y_stride,
          Into into = Into::overwrite);

/// Declines unless every size and stride fits the 32 bits that CBLAS has for it.
void require_blas_sizes(std::initializer_list<int64_t> sizes);

/// A rectangle of a product's result.
struct GemmBlock {
  int64_t row;
  int64_t column;
  GemmSize size;
};

/// Block `part` of `parts`, which may be empty. The longer side is cut, so that the threads each
/// read all of the smaller operand only.
GemmBlock block_of(const GemmSize& size, int part, int parts);

inline int64_t length(const Share& share) { return share.end - share.begin; }

/// For a layer with the inputs "x weight bias? residual?" and a result of `width` columns:
/// adds the last two to part of the result, and applies the activation.
template <class T = float>
void finish_layer(const Buffers& buffers, const Activation& activation, int64_t width, Share rows,
                  Share columns);

}  // namespace tenon::native
