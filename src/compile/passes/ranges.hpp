#pragma once

#include "compile/graph.hpp"

// Whether arithmetic that a pass moves onto constants stays within their dtype's range. Every array
// here is a constant of the graph.

namespace tenon {

/// A weight of at most this many elements is always read.
inline constexpr int64_t cheap_to_read = 4096;

/// Whether a factor is 0, or so ordinary that it takes only a number near the end of f32's range
/// beyond it.
bool is_moderate(double factor);

/// Whether no element is NaN or infinite. It reads them all.
bool is_finite(const NDArray& constant);

/// Whether `folded`, which is `weight` times `scale` along `axis` and rounded to the weight's
/// dtype, has neither overflowed nor lost digits to underflow. A large weight whose dtype has the
/// range of f32 is read only if some scale is not moderate.
bool keeps_range(const NDArray& folded, const NDArray& weight, const NDArray& scale, size_t axis);

/// Whether rounding an f32 constant to bf16 makes a finite element infinite.
bool overflows_bf16(Constant& constant);
bool overflows_bf16(double value);

}  // namespace tenon
