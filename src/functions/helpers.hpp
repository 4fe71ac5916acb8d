#pragma once

#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "tenon/ops/views.hpp"
#include "tenon/sized.hpp"

namespace tenon {

/// x in a dtype that is fit for several steps of arithmetic.
inline NDArray at_least_f32(const NDArray& x, const char* role = "x") {
  require(is_floating(x.dtype()), role, " must be floating, but is ", x.dtype());
  return x.dtype() == DType::f64 ? x : x.astype(DType::f32);
}

inline NDArray as_vector(const NDArray& x) { return sized::reshape(x, {sized::size(x)}); }

/// The axes of a reduction, for which an empty list means all.
inline Dims reduced_axes(const NDArray& x, const Dims& axes) {
  return axes.empty() ? all_axes(x.rank()) : normalize_axes(axes, x.rank());
}

inline Dims other_axes(const NDArray& x, const Dims& axes) {
  Dims others;
  for (const int64_t axis : all_axes(x.rank())) {
    if (!contains(axes, axis)) others.push_back(axis);
  }
  return others;
}

inline sized::Sizes sizes_along(const NDArray& x, const Dims& axes) {
  sized::Sizes sizes;
  for (const int64_t axis : axes) sizes.push_back(sized::size(x, axis));
  return sizes;
}

/// Throws unless x has integers, and gives them as i32 or i64.
NDArray as_indices(const NDArray& x, const char* role);

}  // namespace tenon
