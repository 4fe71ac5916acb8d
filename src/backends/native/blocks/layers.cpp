// Prepares linear layers and gathers on weights in blocks.

#include "backends/native/blocks/product.hpp"
#include "backends/native/simd/casts.hpp"
#include "backends/native/team/tasks.hpp"
#include "backends/native/team/team.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// Rows are cut into blocks that stay in cache while a thread takes them through its bundles, and
/// further if that shares the bundles more evenly.
int64_t row_blocks_for(int64_t rows, int64_t row_bytes, int64_t bundles, int threads) {
  // Each block unpacks the whole weight, which costs as much as a few rows.
  constexpr int64_t fewest_rows = 64;
  constexpr int64_t unpacking_rows = 6;
  const int64_t fitting = std::max(cpu().cache_share(0.75) / row_bytes, fewest_rows);
  const auto busiest = [&](int64_t blocks) {
    return ceil_div(blocks * bundles, threads) * (ceil_div(rows, blocks) + unpacking_rows);
  };
  int64_t best = ceil_div(rows, fitting);
  const int64_t most = std::min(best + threads - 1, ceil_div(rows, 8));
  for (int64_t blocks = best + 1; blocks <= most; ++blocks) {
    if (busiest(blocks) < busiest(best)) best = blocks;
  }
  return best;
}

Kernel prepare_block_linear(const BlockLinear& op, const Call& call) {
  using enum BlockLinear::Input;
  const BlockPanels panels(op.geometry(call.inputs), cpu().lanes());
  const BlockLoops loops = block_loops(panels, op.rounds_x());
  const int64_t terms = call.inputs[x].shape.back();
  const int64_t rows = call.inputs[x].size() / terms;

  Kernel kernel = call.row_major_kernel(op.rounds_x() ? "blocks_int8" : "blocks_f32");
  for (const size_t input : {x, bias, residual}) {
    if (call.inputs[input]) kernel.inputs[input].desc.dtype = DType::f32;
  }
  kernel.outputs[0].desc.dtype = DType::f32;
  if (call.inputs[residual]) kernel.outputs[0].in_place = {residual};
  panels.ask_for(kernel, weight, scales);

  const int threads = threads_for(call, op.flops(call.inputs, call.outputs) / 4);
  const int rounding_threads = std::min(threads, threads_for(call, 8.0 * rows * terms));
  const int64_t row_bytes =
      op.rounds_x() ? ceil_div(terms, unit_terms) * sizeof(RoundedUnit) : terms * sizeof(float);
  const int64_t bundles = panels.bundles();
  const int64_t row_blocks = row_blocks_for(rows, row_bytes, bundles, threads);
  const int64_t rounded_bytes = op.rounds_x() ? round_up(rows * row_bytes, 64) : 0;
  const int64_t own_bytes = op.rounds_x() && rows == 1 ? 0 : loops.scratch_bytes;
  kernel.scratch_bytes = rounded_bytes + threads * own_bytes;
  kernel.run = [=](const Buffers& buffers) {
    auto* const scratch = static_cast<uint8_t*>(buffers.scratch);
    const BlockProduct product{
        panels,
        {buffers.in<uint8_t>(weight), buffers.in(scales), buffers.inputs[zero_points]},
        terms,
        buffers.in(x),
        reinterpret_cast<RoundedUnit*>(scratch),
        buffers.in(bias),
        buffers.in(residual),
        buffers.out()};
    if (loops.round != nullptr)
      share_out(rounding_threads, rows, [&](int, Share own) { loops.round(product, own); });
    Tasks tasks(row_blocks * bundles, threads);
    parallel(threads, [&](int thread, int /*team*/) {
      while (const std::optional<int64_t> task = tasks.next(thread)) {
        const int64_t next = tasks.after(*task, thread) + bundles;
        loops.multiply(
            product,
            {share_of(rows, static_cast<int>(*task / bundles), static_cast<int>(row_blocks)),
             *task % bundles, next % bundles, scratch + rounded_bytes + thread * own_bytes});
      }
    });
  };
  return kernel;
}

Kernel prepare_block_linear_backward(const BlockLinearBackward& op, const Call& call) {
  const BlockPanels panels(op.geometry(call.inputs), cpu().lanes());
  const int64_t features = call.outputs[0].shape.back();
  const int64_t rows = call.outputs[0].size() / features;

  Kernel kernel = call.row_major_kernel("blocks_f32");
  kernel.inputs[0].desc.dtype = DType::f32;
  kernel.outputs[0].desc.dtype = DType::f32;
  panels.ask_for(kernel, 1, 2);

  // Threads share the columns where they can, since each block of rows decodes the weight again.
  // A task's decoded values and its block of dx each take up to a third of the cache.
  const int threads = threads_for(call, op.flops(call.inputs, call.outputs) / 4);
  const int64_t units = ceil_div(features, unit_terms);
  constexpr int64_t unit_bytes = backward_depth * unit_terms * sizeof(float);
  const int64_t fitting = std::max<int64_t>(cpu().cache_share(0.33) / unit_bytes, 1);
  // With a few tasks each, a faster thread can help a slower one.
  const int64_t wanted = threads == 1 ? 1 : std::min<int64_t>(3 * threads, ceil_div(units, 2));
  const auto column_blocks = static_cast<int>(
      std::min(round_up(std::max(ceil_div(units, fitting), wanted), threads), units));
  const int64_t to_share = std::min(ceil_div(threads, column_blocks), ceil_div(rows, 8));
  const auto row_blocks = static_cast<int>(std::max(ceil_div(rows, 2 * backward_depth), to_share));
  const int64_t own_floats = ceil_div(units, column_blocks) * unit_terms * backward_depth;
  kernel.scratch_bytes = threads * own_floats * sizeof(float);
  kernel.run = [=, multiply = backward_loop()](const Buffers& buffers) {
    const BackwardProduct product{panels,
                                  {buffers.in<uint8_t>(1), buffers.in(2), buffers.inputs[3]},
                                  features,
                                  buffers.in(0),
                                  buffers.out()};
    Tasks tasks(int64_t{row_blocks} * column_blocks, threads);
    parallel(threads, [&](int thread, int /*team*/) {
      while (const std::optional<int64_t> task = tasks.next(thread)) {
        const auto units_of = [&](int64_t index) {
          return share_of(units, static_cast<int>(index % column_blocks), column_blocks);
        };
        multiply(product, {share_of(rows, static_cast<int>(*task / column_blocks), row_blocks),
                           units_of(*task), units_of(tasks.after(*task, thread) + column_blocks),
                           static_cast<float*>(buffers.scratch) + thread * own_floats});
      }
    });
  };
  return kernel;
}

// A language model's table of embeddings is often its last layer too. So a program reads the rows
// from the packed form, and keeps no other. An eager call reads them where they lie.
Kernel prepare_block_gather(const BlockGather& op, const Call& call) {
  const BlockPanels panels(op.geometry(call.inputs), cpu().lanes());
  Kernel kernel = call.row_major_kernel(call.in_program ? "packed_rows" : "stored_rows");
  kernel.inputs[0].desc.dtype = DType::i64;
  if (call.in_program)
    panels.ask_for(kernel, 1, 2);
  else
    widen_scales(kernel, 2);
  kernel.run = [panels, is_packed = call.in_program, count = call.inputs[0].size(),
                read_packed = block_loops(panels, false).read_row,
                widen =
                    vector_converter(panels.geometry.dtype, DType::f32)](const Buffers& buffers) {
    const BlockGeometry& weight = panels.geometry;
    const auto* const indices = buffers.in<int64_t>(0);
    for (int64_t i = 0; i < count; ++i) BlockGather::row_at(indices[i], weight.rows);
    const BlockArrays arrays{buffers.in<uint8_t>(1), buffers.in(2), buffers.inputs[3]};
    parallel_for(count, grain_for(4 * weight.terms), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = BlockGather::row_at(indices[i], weight.rows);
        float* const values = buffers.out() + i * weight.terms;
        if (is_packed)
          read_packed(panels, arrays, row, values);
        else if (weight.is_dense())
          widen(arrays.data + row * weight.row_bytes, 1, weight.terms, values);
        else
          weight.read_row(arrays, row, values);
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_block_layers(Registry& registry) {
  registry.implement(Backend::native, prepare_block_linear);
  registry.implement(Backend::native, prepare_block_linear_backward);
  registry.implement(Backend::native, prepare_block_gather);
}

}  // namespace tenon::native
