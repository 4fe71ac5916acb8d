// The way forward. The gates' shares from x are computed for all times at once, and each step adds
// those from the state to them.

#include <algorithm>

#include "backends/native/blocks/product.hpp"
#include "backends/native/recurrent/gate_weights.hpp"
#include "backends/native/recurrent/walks.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

using In = RecurrentInput;

/// Its sums are the rows of the record in training. Otherwise they are the scratch, whose rows end
/// with the last block that the steps need.
struct RecurrentLayer : Walks {
  int64_t stride() const {
    return keeps_record ? g.record_width() : g.width + (rule.is_lstm ? 0 : g.units);
  }
  template <class T>
  T* sums(const Buffers& buffers, int64_t pass, int64_t time) const {
    T* const all =
        keeps_record ? buffers.out<T>(rule.is_lstm ? 3 : 2) : static_cast<T*>(buffers.scratch);
    return all + (pass * g.steps + time) * g.items * stride();
  }

  bool keeps_record;
  GateWeights input;
  GateWeights recurrent;
};

/// The recurrent weights of all passes are in blocks, which one product takes as one matrix. The
/// scratch holds each state's sums, the rounded states, and then each thread's own.
struct BlockLayer : Walks {
  int64_t stride() const { return g.passes * g.width; }
  int64_t sums_bytes() const { return round_up(g.passes * g.items * stride() * sizeof(float), 64); }
  int64_t rounded_bytes() const {
    return round_up(g.passes * g.items * ceil_div(g.units, unit_terms) * sizeof(RoundedUnit), 64);
  }

  BlockPanels panels;
  BlockLoops loops;
};

/// Completes the sums of some items at one time, and gives the rows of all items.
template <class T>
using Recall = FunctionRef<direct::Pixels<T>(int64_t time, Share items)>;

template <class T>
void walk_forward(const Walks& layer, const Walk& walk, const Buffers& buffers, bool keeps_record,
                  Recall<T> recall) {
  const RecurrentGeometry& g = layer.g;
  const bool is_lstm = layer.rule.is_lstm;
  const Cells<T> cells = find_cells<T>();
  start_state(walk, g, sizeof(T), buffers.inputs[In::hidden], buffers.outputs[1]);
  if (is_lstm) start_state(walk, g, sizeof(T), buffers.inputs[In::cell], buffers.outputs[2]);
  CellStep<T> cell = layer.cell_step(is_lstm ? buffers.in<T>(In::peepholes) : nullptr, walk.pass);

  for (int64_t step = 0; step < g.steps; ++step) {
    const int64_t time = g.time_at(walk.pass, step);
    const direct::Pixels<T> sums = recall(time, walk.active_span(time));
    for (int64_t item = walk.items.begin; item < walk.items.end; ++item) {
      const int64_t state = (walk.pass * g.items + item) * g.units;
      T* const y = buffers.out<T>() + time * g.passes * g.items * g.units + state;
      T* const record = (sums + item).data;
      if (!walk.is_active(time, item)) {
        std::fill_n(y, g.units, T{0});
        if (keeps_record) std::fill_n(record, g.record_width(), T{0});
        continue;
      }
      cell.record = record;
      cell.hidden = buffers.out<T>(1) + state;
      if (is_lstm) cell.cell = buffers.out<T>(2) + state;
      cell.y = y;
      if (keeps_record) cell.old_state = record + g.width;
      (is_lstm ? cells.lstm : cells.gru)(cell);
    }
  }
}

template <class T>
direct::Pixels<T> recall(const RecurrentLayer& layer, const Buffers& buffers, int64_t pass,
                         int64_t time, Share items) {
  const RecurrentGeometry& g = layer.g;
  const direct::Pixels<T> all{layer.sums<T>(buffers, pass, time), layer.stride()};
  T* const sums = (all + items.begin).data;
  T* const hidden = buffers.out<T>(1) + (pass * g.items + items.begin) * g.units;
  const T* const bias = buffers.in<T>(In::bias);
  GateWeights::Product<T> product{buffers.in<T>(In::recurrent),
                                  pass,
                                  0,
                                  length(items),
                                  {hidden, g.units},
                                  {sums, all.stride},
                                  Into::add,
                                  bias == nullptr ? nullptr : bias + (2 * pass + 1) * g.width,
                                  time % 2 == 1};
  layer.recurrent.multiply(product);
  if (layer.rule.is_lstm) return all;

  product.group = 1;
  if (bias != nullptr) product.bias += layer.first_width();
  T* const inner = sums + g.width;
  if (layer.rule.linear_before_reset) {
    product.y.data = inner;
    product.into = Into::overwrite;
  } else {
    const auto reset = find_cells<T>().gru_reset;
    CellStep<T> cell = layer.cell_step<T>(nullptr, pass);
    for (int64_t i = 0; i < length(items); ++i) {
      cell.record = sums + i * all.stride;
      cell.hidden = hidden + i * g.units;
      reset(cell, inner + i * all.stride);
    }
    product.x = {inner, all.stride};
    product.y.data += layer.first_width();
  }
  layer.recurrent.multiply(product);
  return all;
}

template <class T>
void run_layer(const RecurrentLayer& layer, const Buffers& buffers) {
  const RecurrentGeometry& g = layer.g;
  layer.check_lengths(buffers);
  const T* const bias = buffers.in<T>(In::bias);
  for_each_part(layer.threads, [&](int part) {
    for (int64_t pass = 0; pass < g.passes; ++pass) {
      const GateWeights::Product<T> product{buffers.in<T>(In::weight),
                                            pass,
                                            0,
                                            g.steps * g.items,
                                            {buffers.in<T>(In::x), g.inputs},
                                            {layer.sums<T>(buffers, pass, 0), layer.stride()},
                                            Into::overwrite,
                                            bias == nullptr ? nullptr : bias + 2 * pass * g.width};
      layer.input.multiply(product, part, layer.threads);
    }
  });
  for_each_walk(layer, buffers, [&](const Walk& walk) {
    walk_forward<T>(layer, walk, buffers, layer.keeps_record, [&](int64_t time, Share items) {
      return recall<T>(layer, buffers, walk.pass, time, items);
    });
  });
}

Kernel layer_kernel(const CellRule& rule, double flops, const Call& call) {
  const DType dtype = call.require_reals();
  const Descs& in = call.inputs;
  const RecurrentGeometry g(in[In::x].shape, in[In::recurrent].shape, rule.direction);
  require_blas_sizes({g.steps * g.items});
  const Walks walks{rule, g, in[In::lengths].dtype, threads_for(call, flops / 2)};
  const auto layer = std::make_shared<const RecurrentLayer>(
      RecurrentLayer{walks,
                     call.outputs.size() > (rule.is_lstm ? 3 : 2),
                     {in[In::weight], g.width, GateWeights::Way::to_gates},
                     {in[In::recurrent], walks.first_width(), GateWeights::Way::to_gates}});
  Kernel kernel = call.row_major_kernel(dtype == DType::f32 ? "recurrent:tiles" : "recurrent:gemm");
  layer->input.describe(kernel.inputs[In::weight]);
  layer->recurrent.describe(kernel.inputs[In::recurrent]);
  if (!layer->keeps_record)
    kernel.scratch_bytes = g.passes * g.steps * g.items * layer->stride() * size_of(dtype);
  kernel.run = [layer, run = dtype == DType::f32 ? run_layer<float> : run_layer<double>](
                   const Buffers& buffers) { run(*layer, buffers); };
  return kernel;
}

template <class Layer>
Kernel prepare_recurrent(const Layer& op, const Call& call) {
  return layer_kernel(op.rule(), op.flops(call.inputs, call.outputs), call);
}

/// A bundle may reach into the other pass's gates, for which each state has room.
direct::Pixels<float> recall_in_blocks(const BlockLayer& layer, const Buffers& buffers,
                                       const Walk& walk, int64_t time, Share items) {
  const RecurrentGeometry& g = layer.g;
  const int64_t first_state = walk.pass * g.items;
  auto* const rounded = static_cast<std::byte*>(buffers.scratch) + layer.sums_bytes();
  const BlockProduct product{
      layer.panels,
      {buffers.in<uint8_t>(BlockLstm::recurrent), buffers.in(BlockLstm::scales),
       buffers.inputs[BlockLstm::zero_points]},
      g.units,
      buffers.out(1) + first_state * g.units,
      reinterpret_cast<RoundedUnit*>(rounded) + first_state * ceil_div(g.units, unit_terms),
      nullptr,
      buffers.in(In::x) + time * g.items * layer.stride(),
      static_cast<float*>(buffers.scratch) + first_state * layer.stride()};
  const direct::Pixels<float> all{product.y + walk.pass * g.width, layer.stride()};
  if (length(items) == 0) return all;
  layer.loops.round(product, items);
  void* const own = rounded + layer.rounded_bytes() + walk.part * layer.loops.scratch_bytes;
  const int64_t rows = layer.panels.lanes * panels_in_bundle(layer.panels.lanes);
  const int64_t first = walk.pass * g.width / rows;
  const int64_t end = ceil_div((walk.pass + 1) * g.width, rows);
  for (int64_t bundle = first; bundle < end; ++bundle)
    layer.loops.multiply(product, {items, bundle, bundle + 1 < end ? bundle + 1 : first, own});
  return all;
}

Kernel prepare_block_lstm(const BlockLstm& op, const Call& call) {
  const Descs& in = call.inputs;
  const BlockPanels panels(BlockLstm::weight(in), cpu().lanes());
  const BlockLayer layer{{op.layer.rule(), op.geometry(in[In::x].shape), in[In::lengths].dtype,
                          threads_for(call, op.flops(in, call.outputs) / 4)},
                         panels,
                         block_loops(panels, true)};
  Kernel kernel = call.row_major_kernel("recurrent:blocks_int8");
  panels.ask_for(kernel, BlockLstm::recurrent, BlockLstm::scales);
  kernel.scratch_bytes =
      layer.sums_bytes() + layer.rounded_bytes() + layer.threads * layer.loops.scratch_bytes;
  kernel.run = [layer](const Buffers& buffers) {
    layer.check_lengths(buffers);
    for_each_walk(layer, buffers, [&](const Walk& walk) {
      walk_forward<float>(layer, walk, buffers, false, [&](int64_t time, Share items) {
        return recall_in_blocks(layer, buffers, walk, time, items);
      });
    });
  };
  return kernel;
}

}  // namespace

void implement_recurrent(Registry& registry) {
  registry.implement(Backend::native, prepare_block_lstm);
  registry.implement(Backend::native, prepare_recurrent<Lstm>);
  registry.implement(Backend::native, prepare_recurrent<Gru>);
  registry.implement(Backend::native, prepare_recurrent<InTraining<Lstm>>);
  registry.implement(Backend::native, prepare_recurrent<InTraining<Gru>>);
}

}  // namespace tenon::native
