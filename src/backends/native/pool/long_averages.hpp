#pragma once

#include "backends/native/pool/pool_loops.hpp"

namespace tenon::native {

/// Whether the sums of the usual loop would run long enough to drift.
bool has_long_windows(const PoolPlan& plan);

/// The forward pass of an average, which adds short stretches, and their sums in f64.
void average_long_windows(const PoolPlan& plan, DType dtype, const void* x, void* y, Share tasks);

}  // namespace tenon::native
