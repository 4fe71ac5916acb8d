#include "backends/native/matmul/gemm.hpp"

#include <algorithm>

#include "backends/native/matmul/cblas.hpp"
#include "backends/native/matmul/epilogue.hpp"
#include "core/log.hpp"
#include "core/shapes.hpp"

namespace tenon::native {
namespace {

struct BlasForm {
  CBLAS_TRANSPOSE transpose;
  int stride;
};

// The stride of an axis of size 1 is arbitrary, but CBLAS checks it all the same.
template <class T>
BlasForm form_of(const Operand<T>& matrix, int64_t rows, int64_t columns) {
  if ((columns == 1 || matrix.column_stride == 1) && (rows == 1 || matrix.row_stride >= columns)) {
    return {CblasNoTrans, static_cast<int>(rows == 1 ? columns : matrix.row_stride)};
  }
  return {CblasTrans, static_cast<int>(columns == 1 ? rows : matrix.column_stride)};
}

template <class T>
constexpr auto by_type(auto for_float, auto for_double) {
  if constexpr (std::is_same_v<T, float>)
    return for_float;
  else
    return for_double;
}

/// With one row or column, packing the matrix as GEMM does would cost more than the product.
template <class T>
void gemv(int64_t rows, int64_t terms, const Operand<T>& matrix, const T* x, int64_t x_step, T* y,
          int64_t y_step, Into into) {
  if (into == Into::overwrite) {
    // Some libraries scale y by a beta of zero, which would keep a NaN.
    for (int64_t i = 0; i < rows; ++i) y[i * y_step] = 0;
  }
  const BlasForm form = form_of(matrix, rows, terms);
  const bool plain = form.transpose == CblasNoTrans;
  by_type<T>(cblas_sgemv, cblas_dgemv)(CblasRowMajor, form.transpose, plain ? rows : terms,
                                       plain ? terms : rows, 1, matrix.data, form.stride, x,
                                       terms == 1 ? 1 : x_step, 1, y, rows == 1 ? 1 : y_step);
}

template <class T>
void plain_gemm(const GemmSize& size, Operand<T> a, Operand<T> b, T* y, int64_t y_stride,
                Into into) {
  warn_once("no room for the BLAS",
            "there are not 128 MiB of address space for OpenBLAS, so products run on a slow loop");
  for (int64_t row = 0; row < size.rows; ++row, y += y_stride) {
    for (int64_t column = 0; column < size.columns; ++column) {
      double sum = into == Into::add ? y[column] : 0;
      for (int64_t term = 0; term < size.terms; ++term)
        sum += double{*a.from(row, term).data} * *b.from(term, column).data;
      y[column] = static_cast<T>(sum);
    }
  }
}

}  // namespace

template <class T>
void gemm(const GemmSize& size, Operand<T> a, Operand<T> b, T* y, int64_t y_stride, Into into) {
  const auto [rows, columns, terms] = size;
  if (rows == 0 || columns == 0) return;
  const BlasCall call;
  if (!call.has_room()) return plain_gemm(size, a, b, y, y_stride, into);
  if (rows == 1) return gemv(columns, terms, b.transposed(), a.data, a.column_stride, y, 1, into);
  if (columns == 1) return gemv(rows, terms, a, b.data, b.row_stride, y, y_stride, into);
  const BlasForm left = form_of(a, rows, terms);
  const BlasForm right = form_of(b, terms, columns);
  by_type<T>(cblas_sgemm, cblas_dgemm)(CblasRowMajor, left.transpose, right.transpose, rows,
                                       columns, terms, 1, a.data, left.stride, b.data, right.stride,
                                       into == Into::add ? 1 : 0, y, y_stride);
}

template void gemm(const GemmSize&, Operand<float>, Operand<float>, float*, int64_t, Into);
template void gemm(const GemmSize&, Operand<double>, Operand<double>, double*, int64_t, Into);

void require_blas_sizes(std::initializer_list<int64_t> sizes) {
  decline_unless(std::max(sizes) <= INT32_MAX, "a size or stride is beyond the 32 bits of CBLAS");
}

GemmBlock block_of(const GemmSize& size, int part, int parts) {
  GemmBlock block{0, 0, size};
  const bool by_rows = size.rows >= size.columns;
  int64_t& first = by_rows ? block.row : block.column;
  int64_t& count = by_rows ? block.size.rows : block.size.columns;
  // Threads do not share a cache line of the result.
  const int64_t unit = by_rows ? 1 : 16;
  const Share share = share_of(ceil_div(count, unit), part, parts);
  first = std::min(share.begin * unit, count);
  count = std::min(share.end * unit, count) - first;
  return block;
}

template <class T>
void finish_layer(const Buffers& buffers, const Activation& activation, int64_t width, Share rows,
                  Share columns) {
  const int64_t first = rows.begin * width + columns.begin;
  const T* bias = buffers.in<T>(2);
  const T* residual = buffers.in<T>(3);
  apply_epilogue<T>({.y = buffers.out<T>() + first,
                     .rows = length(rows),
                     .columns = length(columns),
                     .stride = width,
                     .column_bias = bias ? bias + columns.begin : nullptr,
                     .residual = residual ? residual + first : nullptr,
                     .residual_stride = width},
                    activation);
}

template void finish_layer<float>(const Buffers&, const Activation&, int64_t, Share, Share);
template void finish_layer<double>(const Buffers&, const Activation&, int64_t, Share, Share);

}  // namespace tenon::native
