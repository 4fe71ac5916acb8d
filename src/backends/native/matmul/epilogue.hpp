#pragma once

#include "ops/epilogue.hpp"

namespace tenon::native {

/// A block of rows of float or double, and what to add to it. Strides are in elements, from row to
/// row.
template <class T>
struct EpilogueBlock {
  T* y = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
  const T* column_bias = nullptr;  ///< One value per column, as for channels-last; or null.
  const T* row_bias = nullptr;     ///< One value per row, as for row-major images; or null.
  const T* residual = nullptr;     ///< Or null.
  int64_t residual_stride = 0;
};

/// y = activation(y + bias + residual), on the calling thread. It is right on NaN and infinity.
template <class T = float>
void apply_epilogue(const EpilogueBlock<T>& block, const Activation& activation);

}  // namespace tenon::native
