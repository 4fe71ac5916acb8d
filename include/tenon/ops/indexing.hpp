#pragma once

#include "tenon/ndarray.hpp"

// Indices are i32 or i64. A negative index counts from the end, and one out of range throws before
// anything is written.

namespace tenon {

/// The slices of x [A..., n, B...] at indices [I...] along `axis`, which gives [A..., I..., B...].
TENON_API NDArray gather(const NDArray& x, const NDArray& indices, int64_t axis = 0,
                         const Output& out = {});

/// One element of x per index, in the shape of `indices`: for axis 0, y[i, j] is
/// x[indices[i, j], j]. Both have one rank, and `indices` is no longer than x on the other axes.
TENON_API NDArray gather_elements(const NDArray& x, const NDArray& indices, int64_t axis = 0,
                                  const Output& out = {});

/// The slices of x [B..., K..., R...] named by the rows of indices [B..., I..., k], which gives
/// [B..., I..., R...]. B is `batch_axes` axes and K is k axes.
TENON_API NDArray gather_nd(const NDArray& x, const NDArray& indices, int64_t batch_axes = 0,
                            const Output& out = {});

/// How an update is combined with the element that it lands on. With `none` the last one stays.
enum class ScatterReduction : uint8_t { none, add, multiply, min, max };

struct ScatterOptions {
  int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::none;
};

/// A copy of x with `updates`, of the shape of `indices`, put where `gather_elements` would read.
TENON_API NDArray scatter_elements(const NDArray& x, const NDArray& indices, const NDArray& updates,
                                   const ScatterOptions& options = {}, const Output& out = {});

/// A copy of x [K..., R...] with updates [I..., R...] put where `gather_nd` would read with
/// indices [I..., k].
TENON_API NDArray scatter_nd(const NDArray& x, const NDArray& indices, const NDArray& updates,
                             ScatterReduction reduction = ScatterReduction::none,
                             const Output& out = {});

struct OneHotOptions {
  int64_t axis = -1;  ///< The position of the new axis in the result.
  DType dtype = DType::f32;
  bool allow_out_of_range = false;  ///< Such an index then gives all zeros.
};

/// For indices [I...], an array [I..., classes] that is 1 at each index and 0 elsewhere.
TENON_API NDArray one_hot(const NDArray& indices, int64_t classes,
                          const OneHotOptions& options = {}, const Output& out = {});

/// The i64 indices [rank, count] of the elements of x that are not zero, in row-major order.
///
/// Its shape depends on the values, so a function that calls it cannot be traced.
TENON_API NDArray nonzero(const NDArray& x);

}  // namespace tenon
