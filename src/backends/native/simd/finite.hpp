#pragma once

#include "tenon/dtype.hpp"

namespace tenon::native {

/// The largest magnitude of `count` consecutive floating elements; NaN if one of them is.
double largest_of_run(const void* data, int64_t count, DType dtype);

}  // namespace tenon::native
