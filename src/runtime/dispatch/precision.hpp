#pragma once

#include "runtime/dispatch/apply.hpp"

// Mixed precision. The rule is written here once; `dispatch` applies it to eager calls, and the
// pass `lower_precision` to graphs.

namespace tenon {

/// Whether the CPU computes in bf16, or TENON_FORCE_BF16 is set. If not, this says so once, and
/// calls stay in f32.
bool can_lower_precision();

/// The dtype in which each input should reach `op`. Only f32 and bf16 ever turn into each other.
std::vector<DType> mixed_dtypes(const Op& op, DescSpan inputs);

/// The inputs of an eager call, cast by that rule or, if `given` is defined, to suit that first
/// output. The casts are recorded for gradients.
Arrays cast_for_mixed_precision(const Op& op, ArraySpan inputs, const NDArray& given);

}  // namespace tenon
