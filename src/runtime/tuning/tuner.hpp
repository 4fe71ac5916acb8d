#pragma once

#include "runtime/dispatch/plan.hpp"

namespace tenon::tuning {

/// As `make_plan`, but with the kernel that measurement chose, earlier or, under a Tuner, now.
PlanPointer make_tuned_plan(const Query& query);

}  // namespace tenon::tuning
