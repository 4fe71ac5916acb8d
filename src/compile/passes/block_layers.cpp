#include <bit>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/quantized.hpp"
#include "ops/blocks.hpp"
#include "ops/gather.hpp"
#include "ops/linear.hpp"
#include "ops/matmul.hpp"
#include "ops/quantize.hpp"
#include "ops/views.hpp"
#include "runtime/dispatch/apply.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/pad.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// The block of a weight that has one scale for each row, or for all.
constexpr int64_t block_of_rows = 128;

/// A smaller weight is read from the cache, and gains more from the fusions of a layer in f32.
constexpr int64_t least_kept_halves = 1 << 16;

/// A matrix [M, K] that is dequantised from bytes, whose scales do not vary within a block.
struct BytesInBlocks {
  NDArray values;
  NDArray scales;  ///< It broadcasts to [M, blocks], as the zero points do.
  NDArray zero_points;
  int64_t block;  ///< 0 if whole rows share a scale.
};

/// Looks through transposes, and through the casts of a model in halves.
std::optional<BytesInBlocks> bytes_behind(const Constant& weight, bool is_transposed) {
  const Op* const op = weight.op();
  if (op == nullptr || weight.desc().rank() != 2 || !is_floating(weight.desc().dtype)) return {};
  if (op->is(Copy::names)) return bytes_behind(*weight.inputs()[0], is_transposed);
  if (const auto* transposition = op->as<Transpose>())
    return bytes_behind(*weight.inputs()[0],
                        is_transposed != (transposition->full_order(2)[0] == 1));
  const auto* dequantize = op->as<DequantizeAffine>();
  if (dequantize == nullptr || !is_byte(weight.inputs()[0]->desc().dtype)) return {};

  const bool is_whole = weight.inputs()[1]->desc().size() == 1;
  const int64_t block = is_whole ? 0 : dequantize->options.block_size;
  const bool varies_in_rows =
      !is_whole && normalize_axis(dequantize->options.axis, 2) == (is_transposed ? 0 : 1);
  const bool has_known_blocks = block >= 16 && std::has_single_bit(static_cast<uint64_t>(block));
  if (varies_in_rows ? !has_known_blocks : block != 0) return {};
  const auto part = [&](size_t input) -> NDArray {
    if (input >= weight.inputs().size() || !weight.inputs()[input]) return {};
    const NDArray array = lazy_array(weight.inputs()[input]);
    if (array.rank() != 2) return reshape(array, {-1, 1});
    return is_transposed ? transpose(array) : array;
  };
  return BytesInBlocks{part(0), part(1), part(2), block};
}

bool has_four_bits(const NDArray& values) {
  return constant_behind(values)->answer("has four bits", [&] {
    const int64_t first = values.dtype() == DType::i8 ? -8 : 0;
    return min(values).item<int64_t>() >= first && max(values).item<int64_t>() < first + 16;
  });
}

/// Empty for whole bytes with a scale for each row, which the int8 layers take.
std::optional<BlockWeight> in_blocks(const BytesInBlocks& weight, bool takes_rows_of_bytes) {
  if (weight.block == 0 && !takes_rows_of_bytes) return {};
  const bool is_narrow = has_four_bits(weight.values);
  if (weight.block == 0 && !is_narrow) return {};
  const int64_t terms = weight.values.size(1);
  const auto whole_row = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(terms, 16)));
  const int64_t block = std::min(weight.block != 0 ? weight.block : block_of_rows, whole_row);
  const Shape grid{weight.values.size(0), ceil_div(terms, block)};
  // Codes are unsigned, and signed ones are moved to the format's middle.
  const int middle = weight.values.dtype() == DType::u8 ? 0 : is_narrow ? 8 : 128;
  NDArray codes =
      pad(weight.values.astype(DType::u8) + middle, {{0, 0}, {0, grid[1] * block - terms}});
  if (is_narrow)
    codes = bitwise_or(slice(codes, 1, 0, INT64_MAX, 2), slice(codes, 1, 1, INT64_MAX, 2) * 16);
  BlockWeight result{reshape(codes, grid.joined({-1})),
                     is_narrow ? BlockFormat::bits4 : BlockFormat::bits8,
                     broadcast_to(weight.scales, grid)};
  if (weight.zero_points.defined())
    result.zero_points = broadcast_to(weight.zero_points.astype(DType::f32) + middle, grid);
  else if (middle == 0)
    result.zero_points = broadcast_to(zeros({}), grid);
  return result;
}

/// The halves [M, K] that a matrix in f32 was cast from, if it was.
NDArray halves_behind(const Constant& weight, bool is_transposed) {
  const Op* const op = weight.op();
  if (op == nullptr || weight.desc().rank() != 2 || weight.desc().dtype != DType::f32) return {};
  const ConstantPointer& source = weight.inputs()[0];
  if (const auto* transposition = op->as<Transpose>())
    return halves_behind(*source, is_transposed != (transposition->full_order(2)[0] == 1));
  if (!op->is(Copy::names) || !is_half(source->desc().dtype)) return {};
  return is_transposed ? transpose(lazy_array(source)) : lazy_array(source);
}

/// The form in which a layer's weight takes the least time to read.
std::optional<BlockWeight> small_form(const Node& layer, bool is_transposed) {
  const Constant& weight = *layer.inputs[1]->constant;
  if (const std::optional<BytesInBlocks> bytes = bytes_behind(weight, is_transposed)) {
    // Beside a quantised x, bytes are multiplied as integers.
    return in_blocks(*bytes, made_by(layer.inputs[0], DequantizeAffine::names) == nullptr);
  }
  const NDArray halves = halves_behind(weight, is_transposed);
  if (!halves.defined() || halves.size() < least_kept_halves ||
      layer.settings.precision != Precision::f32 || !has_few_rows(layer.inputs[0]->sizes))
    return {};
  return BlockWeight{halves};
}

}  // namespace

NDArray block_layers(Graph& graph, const Node& node) {
  const auto* gather = node.op->as<Gather>();
  const bool is_matmul = node.op->is(Matmul::names);
  const bool picks_rows =
      gather != nullptr && normalize_axis(gather->axis, node.inputs[0]->desc.rank()) == 0;
  if (!picks_rows && !is_matmul && !(node.op->is(Linear::names) && is_bare_layer(&node))) return {};
  const Value* matrix = node.inputs[picks_rows ? 0 : 1];
  if (!matrix->constant || matrix->desc.size() <= small_constant ||
      matrix->desc.dtype == DType::f64)
    return {};
  const Arrays inputs = graph.arrays(node.inputs);
  if (picks_rows) {
    const std::optional<BytesInBlocks> bytes = bytes_behind(*matrix->constant, false);
    const std::optional<BlockWeight> table = bytes ? in_blocks(*bytes, true) : std::nullopt;
    if (!table) return {};
    return slice(block_gather(inputs[1], *table), -1, 0, matrix->desc.shape[1])
        .astype(matrix->desc.dtype);
  }
  const std::optional<BlockWeight> weight = small_form(node, is_matmul);
  if (!weight) return {};
  return block_linear(inputs[0], *weight, is_matmul ? NDArray() : inputs[2], {.round_x = false});
}

}  // namespace tenon
