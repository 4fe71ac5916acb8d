#pragma once

#include <vector>

#include "core/function_ref.hpp"
#include "ops/pool_geometry.hpp"

namespace tenon {

/// One window of one channel, in row-major positions.
struct Pooled {
  int64_t y;
  std::vector<int64_t> taps;
  double divisor;
};

/// Visits every window; the references of all poolings follow.
void for_each_window(const PoolGeometry& geometry, FunctionRef<void(const Pooled&)> visit);

}  // namespace tenon
