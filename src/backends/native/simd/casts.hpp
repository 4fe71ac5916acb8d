#pragma once

#include "core/copy.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// Casts as `NDArray::astype` does, on vectors.
Converter vector_converter(DType from, DType to);

/// For kernels that compute in f32, and convert halves a few rows at a time while they are in
/// cache. The data is output 0 and the given inputs; `kernel` asks for its other halves in f32.
void widen_all_but_data(Kernel& kernel, std::initializer_list<size_t> inputs);

}  // namespace tenon::native
