#pragma once

#include "backends/native/pool/pool_loops.hpp"

namespace tenon::native {

/// Whether the f32 sums of the usual loop would run long enough to drift.
bool has_long_windows(const PoolPlan& plan);

/// The forward pass of an average, which adds short stretches in f32 and their sums in f64.
void average_long_windows(const PoolPlan& plan, const PoolArrays& arrays, Share tasks);

}  // namespace tenon::native
