#include "backends/native/simd/casts.hpp"
#include "backends/native/simd/finite.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "ops/blocks.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

Kernel prepare_quantize_blocks(const QuantizeBlocks& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("block_by_block");
  const DType dtype = call.inputs[0].dtype;
  kernel.run = [op, dtype, size = call.inputs[0].size(),
                widen = vector_converter(dtype, DType::f32)](const Buffers& buffers) {
    const BlockTraits& format = traits_of(op.format);
    op.require_in_range(largest_of_run(buffers.inputs[0], size, dtype));
    parallel_for(size / format.values, grain_for(8 * format.values),
                 [&](int64_t begin, int64_t end) {
                   float values[std::tuple_size_v<decltype(BlockFields::codes)>];
                   for (int64_t block = begin; block < end; ++block) {
                     widen(advanced(buffers.inputs[0], block * format.values, dtype), 1,
                           format.values, values);
                     format.write(values, buffers.out<uint8_t>() + block * format.bytes);
                   }
                 });
  };
  return kernel;
}

}  // namespace

void implement_quantize_blocks(Registry& registry) {
  registry.implement(Backend::native, prepare_quantize_blocks);
}

}  // namespace tenon::native
