#pragma once

#include "tenon/ndarray.hpp"

// Pooling takes x [N, C, spatial...], with one to three spatial axes, to [N, C, spatial...].
// A maximum is NaN if its window holds one. Backward functions take dy, the gradient of the result,
// and give that of x.

namespace tenon {

/// Each list has one value per spatial axis, or one for all, or none for the default.
struct PoolOptions {
  Dims kernel = {};           ///< The whole axis by default.
  Dims stride = {};           ///< The kernel by default.
  Dims padding = {};          ///< On both sides; 0 by default.
  Dims padding_end = {};      ///< Overrides `padding` on the far side.
  Dims dilation = {};         ///< 1 by default.
  bool ceil_mode = false;     ///< Keeps a last, partial window, unless it starts in the padding.
  bool count_padding = true;  ///< Whether an average counts the padding as zeros.
};

struct MaxPoolResult {
  NDArray y;
  /// i64: where each maximum first occurs, as a row-major position among the spatial axes of x.
  /// It is -1 for a window that holds only padding.
  NDArray indices;
};

/// The largest element of each window of x, which may have an integer dtype.
TENON_API NDArray max_pool(const NDArray& x, const PoolOptions& options, const Output& out = {});

/// As `max_pool`, with the position of each maximum.
TENON_API MaxPoolResult max_pool_with_indices(const NDArray& x, const PoolOptions& options,
                                              const Output& out = {});

/// The mean of each window of x.
TENON_API NDArray avg_pool(const NDArray& x, const PoolOptions& options, const Output& out = {});

/// The largest element of each channel of x, as [N, C, 1...].
TENON_API NDArray global_max_pool(const NDArray& x, const Output& out = {});

/// The mean of each channel of x, as [N, C, 1...].
TENON_API NDArray global_avg_pool(const NDArray& x, const Output& out = {});

/// The largest element of windows that cover x evenly and give the spatial sizes `size`.
TENON_API NDArray adaptive_max_pool(const NDArray& x, const Dims& size, const Output& out = {});

/// The mean of windows that cover x evenly and give the spatial sizes `size`.
TENON_API NDArray adaptive_avg_pool(const NDArray& x, const Dims& size, const Output& out = {});

/// Sends each element of dy to the first maximum of its window of x.
TENON_API NDArray max_pool_backward(const NDArray& dy, const NDArray& x, const PoolOptions& options,
                                    const Output& out = {});

/// Spreads each element of dy over its window of an input of `x_shape`.
TENON_API NDArray avg_pool_backward(const NDArray& dy, const Shape& x_shape,
                                    const PoolOptions& options, const Output& out = {});

/// As `max_pool_backward`, for adaptive and global pooling.
TENON_API NDArray adaptive_max_pool_backward(const NDArray& dy, const NDArray& x,
                                             const Output& out = {});

/// As `avg_pool_backward`, for adaptive and global pooling.
TENON_API NDArray adaptive_avg_pool_backward(const NDArray& dy, const Shape& x_shape,
                                             const Output& out = {});

}  // namespace tenon
