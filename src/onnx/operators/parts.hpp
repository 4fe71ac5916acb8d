#pragma once

#include "onnx/operator.hpp"

// Parts of the standard's operators, from which ONNX Runtime's fused ones are put together.

namespace tenon::onnx {

/// The result of a Gemm node.
NDArray import_gemm(const Call& call);

/// The i32 product of two arrays of bytes, less their zero points, which may be undefined.
NDArray integer_product(const NDArray& a, const NDArray& b, NDArray a_zero, const NDArray& b_zero);

/// [B, L, H * D] as [B, L, H, D].
NDArray split_heads(const NDArray& x, int64_t heads);

/// Rotates the first `width` elements of each head, or all for 0, of a node's first input: [B, H,
/// L, D], or [B, L, H * D] with `heads`. The factors are [B, L, width / 2] or longer.
NDArray rotated(const Call& call, const NDArray& cosines, const NDArray& sines, int64_t heads,
                int64_t width);

/// An attention's mask, which may be undefined, with all hidden that is not `visible`.
NDArray narrowed(const NDArray& mask, const NDArray& visible);

}  // namespace tenon::onnx
