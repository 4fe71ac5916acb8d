#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

/// Joins arrays along `axis`; their dtypes and their other sizes must agree. The result is laid out
/// as most of their elements are.
TENON_API NDArray concat(const Arrays& arrays, int64_t axis = 0, const Output& out = {});

/// Joins arrays of one shape along a new axis, which is `axis` of the result.
TENON_API NDArray stack(const Arrays& arrays, int64_t axis = 0, const Output& out = {});

}  // namespace tenon
