#pragma once

#include "core/function_ref.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::onednn {

/// The terms that a primitive may add for one result. oneDNN adds them one after another in f32, so
/// its error grows with their number, and with thousands of like terms it shows. A result of 16
/// bits hides more of it, and a loop that spreads the terms over lanes or threads makes less.
struct SumLimit {
  int64_t in_f32;
  int64_t in_16_bits;
};

/// For one running sum, and for one in each lane of a vector.
inline constexpr SumLimit one_sum{1 << 11, 1 << 16};
inline constexpr SumLimit lane_sums{1 << 14, 1 << 19};

/// Leaves longer sums to the native kernels, which add short stretches and total those in f64.
inline void require_short_sums(int64_t terms, DType dtype, SumLimit limit) {
  decline_unless(terms <= (dtype == DType::f32 ? limit.in_f32 : limit.in_16_bits),
                 "its error grows with the ", terms, " terms of each sum");
}

/// A kernel whose results are the totals, in f64, of what `prepare`'s kernels give for parts of the
/// batch of at most `most_images`. Those must take the inputs in the layouts that `call` has.
Kernel sum_over_batch(const Call& call, int64_t most_images,
                      FunctionRef<Kernel(const Call& part)> prepare);

}  // namespace tenon::onednn
