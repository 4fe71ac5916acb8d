#pragma once

#include "runtime/plan.hpp"

namespace tenon {

/// Asks the backends in turn about `plan.op` and `plan.call`, and fills in the kernel, its backend
/// and the refusals before it.
void select_kernel(Plan& plan, bool non_finite);

}  // namespace tenon
