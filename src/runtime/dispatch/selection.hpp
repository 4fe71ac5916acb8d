#pragma once

#include "core/function_ref.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon {

/// Asks the backends in turn about `plan.op` and `plan.call`, and fills in the kernel, its backend
/// and the refusals before it.
void select_kernel(Plan& plan, bool non_finite);

/// The native offer that is asked about a call before all others; null if none goes before oneDNN.
const Offer* preferred_offer(const Op& op, const Call& call);

/// Shows `visit` each kernel that `backend` has for a call, until it gives false.
void for_each_kernel(const Op& op, const Call& call, bool non_finite, Backend backend,
                     FunctionRef<bool(Kernel&&)> visit);

/// Adds the conversions between the call's arrays and those of the kernel that was selected.
void plan_conversions(Plan& plan);

/// `make_plan` with `select` in the place of `select_kernel`.
PlanPointer make_plan(const Query& query, void (*select)(Plan& plan, bool non_finite));

}  // namespace tenon
