#pragma once

#include "ops/epilogue.hpp"

namespace tenon::native {

/// A block of f32 rows, and what to add to it. Strides are in elements, from row to row.
struct EpilogueBlock {
  float* y = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
  const float* column_bias = nullptr;  ///< One value per column, as for channels-last; or null.
  const float* row_bias = nullptr;     ///< One value per row, as for row-major images; or null.
  const float* residual = nullptr;     ///< Or null.
  int64_t residual_stride = 0;
};

/// y = activation(y + bias + residual), on the calling thread. It is right on NaN and infinity.
void apply_epilogue(const EpilogueBlock& block, const Activation& activation);

}  // namespace tenon::native
