#pragma once

#include "tenon/ndarray.hpp"

// Weights that stay as small as they are stored. A row is cut into blocks, each of which holds
// small integers and what scales them.

namespace tenon {

/// How a weight's rows are stored. Those from q4_0 to q6_k are GGUF's, byte for byte.
enum class BlockFormat : uint8_t {
  dense,  // No blocks: f32, bf16 or f16.
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q8_0,
  q4_k,
  q5_k,
  q6_k,
  q4_z,   // Tenon's own: the size of q4_0, with a zero point in each block.
  bits4,  // These two are those of ONNX Runtime's MatMulNBits, whose scales are kept apart.
  bits8,
};

/// A weight [M, K] in one of those formats.
struct BlockWeight {
  /// u8 [M, the bytes of a row]. Floats [M, K] if it is dense, and u8 [M, blocks, the bytes of a
  /// block] in bits4 and bits8, where a block has 16, 32, 64 ... values.
  NDArray data;
  BlockFormat format = BlockFormat::dense;
  /// Floats [M, blocks], for bits4 and bits8.
  NDArray scales = {};
  /// For those too: floats [M, blocks], or u8 packed as a row's values are; else 8 or 128.
  NDArray zero_points = {};
};

struct BlockLinearOptions {
  /// Rounds each 32 values of x to 8 bits, to multiply in integers. A dense weight ignores it.
  bool round_x = true;
};

/// x [..., K] times the transpose of the weight, plus bias [M], which gives [..., M].
///
/// A row of the result has the same bits whichever other rows the call has. With `round_x`, a NaN
/// or an infinity in x makes its whole row NaN. In bits4 and bits8, K may end within the last
/// block.
TENON_API NDArray block_linear(const NDArray& x, const BlockWeight& weight,
                               const NDArray& bias = {}, const BlockLinearOptions& options = {},
                               const Output& out = {});

struct BlockLinearBackwardOptions {
  /// K, where it ends within the last block of bits4 or bits8. With 0 it is all of a row.
  int64_t features = 0;
};

/// The gradient [..., K] of `block_linear`'s x, from dy [..., M]. It multiplies in f32, and reads
/// the same packed weight.
TENON_API NDArray block_linear_backward(const NDArray& dy, const BlockWeight& weight,
                                        const BlockLinearBackwardOptions& options = {},
                                        const Output& out = {});

/// The rows of the weight that i32 or i64 indices name, as f32 [indices' shape..., K].
TENON_API NDArray block_gather(const NDArray& indices, const BlockWeight& weight,
                               const Output& out = {});

/// Rounds floats [..., K] to q8_0, q6_k, q4_0 or q4_z, which gives u8 [..., the bytes of a row].
///
/// K must divide into blocks: of 256 for q6_k, and else of 32. It throws on a value that is not
/// finite, or too large for the format's f16 scales.
TENON_API NDArray quantize_blocks(const NDArray& x, BlockFormat format, const Output& out = {});

}  // namespace tenon
