#pragma once

#include "runtime/dispatch/kernel.hpp"

// For kernels that compute in f32, and convert bf16 data a few rows at a time while it is in cache.

namespace tenon::native {

void widen_bf16(const BFloat16* from, int64_t count, float* to);

/// Rounds to nearest, ties to even, and keeps a NaN.
void narrow_to_bf16(const float* from, int64_t count, BFloat16* to);

/// Whether the data, which is output 0 and the given inputs, is bf16 rather than f32; declines any
/// other dtype. It has `kernel` ask for its other floating arrays in f32.
bool takes_bf16_data(const Call& call, Kernel& kernel, std::initializer_list<size_t> inputs);

}  // namespace tenon::native
