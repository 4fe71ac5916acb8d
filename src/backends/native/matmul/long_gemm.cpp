#include "backends/native/matmul/long_gemm.hpp"

#include <algorithm>
#include <array>

namespace tenon::native {
namespace {

/// The results whose totals are held in f64 at once.
constexpr int64_t tile_size = 2048;

void multiply_tile(const GemmSize& size, Operand<float> a, Operand<float> b, float* y,
                   int64_t y_stride, int64_t stretch) {
  std::array<double, tile_size> totals{};
  const auto for_each_result = [&](const auto& visit) {
    for (int64_t row = 0; row < size.rows; ++row) {
      for (int64_t i = 0; i < size.columns; ++i)
        visit(y[row * y_stride + i], totals[row * size.columns + i]);
    }
  };
  for (int64_t term = 0; term < size.terms; term += stretch) {
    gemm({size.rows, size.columns, std::min(stretch, size.terms - term)}, a.from(0, term),
         b.from(term, 0), y, y_stride);
    for_each_result([](float part, double& total) { total += part; });
  }
  for_each_result([](float& result, double total) { result = static_cast<float>(total); });
}

}  // namespace

void long_gemm(const GemmSize& size, Operand<float> a, Operand<float> b, float* y,
               int64_t y_stride) {
  // A BLAS sums a product of matrices in blocks of some hundred terms, but not one with a vector.
  const int64_t stretch = size.rows == 1 || size.columns == 1 ? 1 << 12 : 1 << 17;
  if (size.terms <= 4 * stretch) return gemm(size, a, b, y, y_stride);
  const int64_t rows = std::min(size.rows, size.columns == 1 ? tile_size : 32);
  for (int64_t row = 0; row < size.rows; row += rows) {
    for (int64_t column = 0; column < size.columns; column += tile_size / rows) {
      const GemmSize tile{std::min(rows, size.rows - row),
                          std::min(tile_size / rows, size.columns - column), size.terms};
      multiply_tile(tile, a.from(row, 0), b.from(0, column), y + row * y_stride + column, y_stride,
                    stretch);
    }
  }
}

}  // namespace tenon::native
