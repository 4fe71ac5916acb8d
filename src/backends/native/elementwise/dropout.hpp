#pragma once

#include "ops/dropout.hpp"

namespace tenon::native {

/// Dropout of `count` consecutive floats or doubles, of which number i has the row-major position
/// `first + i * step`. y may be x.
template <class T>
using DropoutLoop = void (*)(DropoutMask mask, const T* x, T* y, int64_t count, int64_t first,
                             int64_t step);

template <class T>
DropoutLoop<T> dropout_loop();

}  // namespace tenon::native
