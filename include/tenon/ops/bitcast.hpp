#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

/// A copy of x whose elements keep their bits, and are read as another dtype of the same size. That
/// may not be bool.
TENON_API NDArray bitcast(const NDArray& x, DType dtype, const Output& out = {});

}  // namespace tenon
