#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

/// A copy of x with the order of the elements reversed along the given axes, or along all.
TENON_API NDArray flip(const NDArray& x, const Dims& axes = {}, const Output& out = {});

/// `repeats[i]` copies of x side by side along each axis i. A shorter list is for the last axes,
/// and a longer one adds leading axes.
TENON_API NDArray tile(const NDArray& x, const Dims& repeats, const Output& out = {});

/// How the channels of the deep array are numbered, from the slowest part to the fastest.
enum class DepthOrder : uint8_t {
  blocks_first,    ///< Block row, block column, channel: ONNX's DCR.
  channels_first,  ///< Channel, block row, block column: ONNX's CRD, PyTorch's pixel shuffle.
};

/// Spreads the channels of x [N, C * block², H, W] over squares: [N, C, H * block, W * block].
TENON_API NDArray depth_to_space(const NDArray& x, int64_t block,
                                 DepthOrder order = DepthOrder::blocks_first,
                                 const Output& out = {});

/// Undoes `depth_to_space`: x [N, C, H * block, W * block] gives [N, C * block², H, W].
TENON_API NDArray space_to_depth(const NDArray& x, int64_t block,
                                 DepthOrder order = DepthOrder::blocks_first,
                                 const Output& out = {});

/// The matrices x [..., M, N] with zeros below `diagonal`; 0 is the main one, 1 the next above.
TENON_API NDArray triu(const NDArray& x, int64_t diagonal = 0, const Output& out = {});

/// The matrices x [..., M, N] with zeros above `diagonal`; 0 is the main one, 1 the next above.
TENON_API NDArray tril(const NDArray& x, int64_t diagonal = 0, const Output& out = {});

}  // namespace tenon
