#pragma once

#include "runtime/dispatch/kernel.hpp"

// What the kernels that move data share: their choice of layouts, and reading indices.

namespace tenon::native {

/// The array as it lies if that is dense; channels-last if it is blocked; else dense in its order.
inline Desc made_dense(const Desc& x) {
  return x.with(x.layout.is_blocked() ? Layout::channels_last(x.shape) : x.dense_layout());
}

/// The order of axes of a dense array, in which a result of another shape should lie too.
inline Dims order_of(const Desc& x) {
  Dims order = x.axis_order();
  if (x.is_row_major() || !x.is_channels_last()) return order;
  // Axes of size 1 have no place of their own, but may grow.
  for (size_t i = 1; i < x.rank(); ++i)
    order[i] = i + 1 < x.rank() ? static_cast<int64_t>(i) + 1 : 1;
  return order;
}

/// An element of an i32 or i64 array.
inline int64_t read_index(const void* indices, DType dtype, int64_t position) {
  return dtype == DType::i32 ? static_cast<const int32_t*>(indices)[position]
                             : static_cast<const int64_t*>(indices)[position];
}

}  // namespace tenon::native
