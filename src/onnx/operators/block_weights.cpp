// ONNX Runtime's operators on weights that are quantised in blocks.

#include <bit>

#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/blocks.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/quantized.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

int64_t bits_of(const NodeAttributes& node) { return node.integer("bits", 4); }
int64_t block_of(const NodeAttributes& node) { return node.integer("block_size", 128); }

std::string refuse_blocks(const NodeAttributes& node) {
  const int64_t bits = bits_of(node);
  if (bits != 2 && bits != 4 && bits != 8) return text({"with bits ", bits});
  if (block_of(node) < 16 || !std::has_single_bit(static_cast<uint64_t>(block_of(node))))
    return text({"with block_size ", block_of(node)});
  return node.flag("weight_prepacked") ? "with weight_prepacked" : "";
}

// The first `count` codes of each row of bytes.
NDArray codes_in(const NDArray& bytes, int64_t bits, int64_t count) {
  return bits == 8 ? bytes : NarrowType{bits, DType::u8}.unpacked(bytes, count);
}

// The weight [N, K] of a MatMulNBits in floats, for the forms that `block_linear` lacks.
NDArray spelled_out(const Call& call, const BlockWeight& weight) {
  const int64_t bits = bits_of(call.node);
  const int64_t terms = call.node.integer("K");
  const NDArray codes = slice(codes_in(flatten(weight.data), bits, terms), 1, 0, terms);
  NDArray zeros =
      call.has(3) ? weight.zero_points : full(weight.scales.shape(), 1 << (bits - 1), DType::u8);
  if (call.has(3) && zeros.dtype() == DType::u8)
    zeros = codes_in(zeros, bits, weight.scales.size(1));
  const NDArray scales = weight.scales.astype(DType::f32);
  // The compiler packs this one again.
  if (!call.has(4) && zeros.dtype() == DType::u8)
    return dequantize_affine(codes, scales, zeros, {1, block_of(call.node)});
  const NDArray blocks =
      call.has(4) ? slice(call[4], 0, 0, terms) : positions_of(codes, 1) / block_of(call.node);
  return (codes.astype(DType::f32) - gather(zeros.astype(DType::f32), blocks, 1)) *
         gather(scales, blocks, 1);
}

NDArray import_matmul_nbits(const Call& call) {
  const NodeAttributes& node = call.node;
  const NDArray& x = call[0];
  const int64_t bits = bits_of(node);
  const int64_t rows = node.integer("N");
  if (x.rank() == 0 || x.size(-1) != node.integer("K"))
    fail({"K is ", node.integer("K"), ", but A is ", x.shape()});
  const int64_t blocks = (x.size(-1) + block_of(node) - 1) / block_of(node);
  // Older files have the scales and the zero points as vectors.
  const BlockWeight weight{reshape(call[1], {rows, blocks, block_of(node) / 8 * bits}),
                           bits == 8 ? BlockFormat::bits8 : BlockFormat::bits4,
                           reshape(call[2], {rows, blocks}),
                           call.has(3) ? reshape(call[3], {rows, -1}) : NDArray()};
  if (bits != 2 && !call.has(4))
    return block_linear(x, weight, call.optional(5),
                        {.round_x = node.integer("accuracy_level", 0) == 4});
  return linear(widened(x), spelled_out(call, weight), call.has(5) ? widened(call[5]) : NDArray())
      .astype(x.dtype());
}

// The compiler makes a `block_gather` of the usual form, so that the table stays packed.
NDArray import_gather_block_quantized(const Call& call) {
  const NodeAttributes& node = call.node;
  const NDArray& scales = call[2];
  NDArray codes = call[0];
  NDArray zeros = call.optional(3);
  check_rank(codes, "the data", 1);
  if (!call.narrow_type(0)) {
    const int64_t bits = bits_of(node);
    codes = codes_in(codes, bits, codes.size(-1) * (8 / bits));
    zeros = call.has(3) ? codes_in(zeros, bits, scales.size(-1))
                        : full(scales.shape(), 1 << (bits - 1), DType::u8);
  }
  const NDArray table = dequantize_affine(codes, scales.astype(DType::f32), zeros,
                                          {node.integer("quantize_axis", 1), block_of(node)});
  // An index out of range gives zeros.
  const int64_t axis = axis_index(node.integer("gather_axis", 0), table.rank());
  const NDArray indices = call[1].astype(DType::i64);
  const NDArray is_inside =
      logical_and(greater_equal(indices, -table.size(axis)), less(indices, table.size(axis)));
  const Sizes upright = joined(sized::shape(indices), Sizes(table.rank() - 1 - axis, 1));
  return where(sized::reshape(is_inside, upright),
               gather(table, where(is_inside, indices, 0), axis), 0)
      .astype(scales.dtype());
}

constexpr Operator block_weights_table[] = {
    {"com.microsoft.GatherBlockQuantized",
     import_gather_block_quantized,
     {.refusal = refuse_blocks}},
    {"com.microsoft.MatMulNBits", import_matmul_nbits, {.refusal = refuse_blocks}},
};

}  // namespace

std::span<const Operator> block_weight_operators() { return block_weights_table; }

}  // namespace tenon::onnx
