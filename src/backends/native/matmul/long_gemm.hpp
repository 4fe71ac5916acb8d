#pragma once

#include "backends/native/matmul/gemm.hpp"

namespace tenon::native {

/// As `gemm`, with an error that does not grow with the number of terms.
void long_gemm(const GemmSize& size, Operand<float> a, Operand<float> b, float* y,
               int64_t y_stride);

inline void long_gemm(const GemmSize& size, Operand<double> a, Operand<double> b, double* y,
                      int64_t y_stride) {
  gemm(size, a, b, y, y_stride);
}

}  // namespace tenon::native
