// Items and directions never meet, so each thread takes some of them through all their steps.

#include <algorithm>
#include <limits>

#include "backends/native/blocks/product.hpp"
#include "backends/native/matmul/gemm.hpp"
#include "backends/native/movement/layouts.hpp"
#include "backends/native/recurrent/cells.hpp"
#include "backends/native/simd/reals.hpp"
#include "backends/native/team/team.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/recurrent.hpp"
#include "runtime/dispatch/cpu.hpp"

namespace tenon::native {
namespace {

using In = RecurrentInput;

/// y = bias + x times the transpose of weight, whose rows have `size.terms` elements.
template <class T>
void project(const GemmSize& size, const T* x, const T* weight, const T* bias, T* y,
             int64_t y_stride) {
  for (int64_t row = 0; row < size.rows && bias != nullptr; ++row) {
    std::copy_n(bias, size.columns, y + row * y_stride);
  }
  gemm<T>(size, {x, size.terms}, {weight, 1, size.terms}, y, y_stride,
          bias == nullptr ? Into::overwrite : Into::add);
}

/// The recurrent weights of all passes in blocks, which one product takes as one matrix.
struct BlockRecall {
  BlockPanels panels;
  BlockLoops loops;
};

/// Its scratch holds the gates' shares from x at all times, those from the state, and the state
/// after a reset. With blocks the first are x itself, and the last is followed by the rounded
/// states and each thread's own.
template <class T>
struct RecurrentLayer {
  int64_t projected_floats() const { return blocks ? 0 : g.passes * g.steps * g.items * g.width; }
  /// From one state's shares to the next's.
  int64_t shares_stride() const { return blocks ? g.passes * g.width : g.width; }
  int64_t float_bytes() const {
    return round_up(
        (projected_floats() + g.passes * g.items * (shares_stride() + g.units)) * sizeof(T), 64);
  }
  int64_t rounded_bytes() const {
    return round_up(g.passes * g.items * ceil_div(g.units, unit_terms) * sizeof(RoundedUnit), 64);
  }
  size_t scratch_bytes() const {
    return float_bytes() + (blocks ? rounded_bytes() + threads * blocks->loops.scratch_bytes : 0);
  }

  RecurrentGeometry g;
  T clip;
  DType length_dtype;
  int threads;
  std::optional<BlockRecall> blocks = {};
  Cells<T> cells = find_cells<T>();
};

/// Some items of one pass.
template <class T>
class RecurrentWalk {
 public:
  RecurrentWalk(const RecurrentLayer<T>& layer, const Buffers& buffers, int part, int64_t pass,
                Share items)
      : layer_(layer), g_(layer.g), buffers_(buffers), part_(part), pass_(pass), items_(items) {}

  template <class Op>
  void run(const Op& op) {
    start_state(In::hidden, 1);
    if constexpr (std::is_same_v<Op, Lstm>) start_state(In::cell, 2);
    for (int64_t step = 0; step < g_.steps; ++step) {
      time_ = g_.time_at(pass_, step);
      advance(op);
      for (int64_t item = items_.begin; item < items_.end; ++item) {
        T* y = buffers_.out<T>() + (time_ * g_.passes * g_.items + state_of(item)) * g_.units;
        if (is_active(item))
          std::copy_n(state(1, item), g_.units, y);
        else
          std::fill_n(y, g_.units, T{0});
      }
    }
  }

 private:
  void advance(const Lstm& op) const {
    recall(state(1, items_.begin), 0, 4);
    const T* peepholes = buffers_.in<T>(In::peepholes);
    if (peepholes != nullptr) peepholes += pass_ * 3 * g_.units;
    for_active([&](const CellStep<T>& step, int64_t item) {
      layer_.cells.lstm(step, state(2, item), peepholes, op.couple_gates);
    });
  }

  void advance(const Gru& op) const {
    recall(state(1, items_.begin), 0, op.linear_before_reset ? 3 : 2);
    if (!op.linear_before_reset) {
      for (int64_t item = items_.begin; item < items_.end; ++item) {
        layer_.cells.gru_reset(step_of(item), reset_state(item));
      }
      recall(reset_state(items_.begin), 2, 1);
    }
    for_active([&](const CellStep<T>& step, int64_t /*item*/) {
      layer_.cells.gru(step, op.linear_before_reset);
    });
  }

  /// Computes the shares that `count` gates from `first` on take from a state.
  void recall(const T* states, int64_t first, int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      if (layer_.blocks) return recall_in_blocks(*layer_.blocks);
    }
    const int64_t row = first * g_.units;
    const T* bias = buffers_.in<T>(In::bias);
    project<T>({items_.end - items_.begin, count * g_.units, g_.units}, states,
               buffers_.in<T>(In::recurrent) + (pass_ * g_.width + row) * g_.units,
               bias == nullptr ? nullptr : bias + (2 * pass_ + 1) * g_.width + row,
               from_state(items_.begin) + row, g_.width);
  }

  /// A bundle may reach into the other pass's gates, for which each state has room.
  void recall_in_blocks(const BlockRecall& blocks) const {
    auto* const rounded = static_cast<std::byte*>(buffers_.scratch) + layer_.float_bytes();
    const BlockProduct product{
        blocks.panels,
        {buffers_.in<uint8_t>(BlockLstm::recurrent), buffers_.in(BlockLstm::scales),
         buffers_.inputs[BlockLstm::zero_points]},
        g_.units,
        state(1, 0),
        reinterpret_cast<RoundedUnit*>(rounded) + state_of(0) * ceil_div(g_.units, unit_terms),
        nullptr,
        nullptr,
        from_state(0) - pass_ * g_.width};
    blocks.loops.round(product, items_);
    void* const own = rounded + layer_.rounded_bytes() + part_ * blocks.loops.scratch_bytes;
    const int64_t rows = blocks.panels.lanes * panels_in_bundle(blocks.panels.lanes);
    const int64_t first = pass_ * g_.width / rows;
    const int64_t end = ceil_div((pass_ + 1) * g_.width, rows);
    for (int64_t bundle = first; bundle < end; ++bundle)
      blocks.loops.multiply(product, {items_, bundle, bundle + 1 < end ? bundle + 1 : first, own});
  }

  template <class Visit>
  void for_active(const Visit& visit) const {
    for (int64_t item = items_.begin; item < items_.end; ++item) {
      if (is_active(item)) visit(step_of(item), item);
    }
  }

  bool is_active(int64_t item) const {
    const void* lengths = buffers_.inputs[In::lengths];
    return lengths == nullptr || time_ < read_index(lengths, layer_.length_dtype, item);
  }

  void start_state(size_t input, size_t output) const {
    const int64_t count = (items_.end - items_.begin) * g_.units;
    const T* initial = buffers_.in<T>(input);
    T* to = state(output, items_.begin);
    if (initial == nullptr)
      std::fill_n(to, count, T{0});
    else
      std::copy_n(initial + state_of(items_.begin) * g_.units, count, to);
  }

  CellStep<T> step_of(int64_t item) const {
    const T* from_x =
        layer_.blocks
            ? buffers_.in<T>(In::x) + ((time_ * g_.items + item) * g_.passes + pass_) * g_.width
            : scratch() + ((pass_ * g_.steps + time_) * g_.items + item) * g_.width;
    return {g_.units, layer_.clip, from_x, from_state(item), state(1, item)};
  }

  int64_t state_of(int64_t item) const { return pass_ * g_.items + item; }
  T* state(size_t output, int64_t item) const {
    return buffers_.out<T>(output) + state_of(item) * g_.units;
  }
  T* scratch() const { return static_cast<T*>(buffers_.scratch); }
  T* from_state(int64_t item) const {
    return scratch() + layer_.projected_floats() + state_of(item) * layer_.shares_stride() +
           (layer_.blocks ? pass_ * g_.width : 0);
  }
  T* reset_state(int64_t item) const {
    return scratch() + layer_.projected_floats() + g_.passes * g_.items * g_.width +
           state_of(item) * g_.units;
  }

  const RecurrentLayer<T>& layer_;
  const RecurrentGeometry& g_;
  const Buffers& buffers_;
  int part_;
  int64_t pass_;
  Share items_;
  int64_t time_ = 0;
};

template <class T>
void project_inputs(const RecurrentLayer<T>& layer, const Buffers& buffers, int part) {
  const RecurrentGeometry& g = layer.g;
  const int64_t rows = g.steps * g.items;
  const GemmBlock block = block_of({rows, g.width, g.inputs}, part, layer.threads);
  for (int64_t pass = 0; pass < g.passes && block.size.multiply_adds() > 0; ++pass) {
    const T* bias = buffers.in<T>(In::bias);
    project(block.size, buffers.in<T>(In::x) + block.row * g.inputs,
            buffers.in<T>(In::weight) + (pass * g.width + block.column) * g.inputs,
            bias == nullptr ? nullptr : bias + 2 * pass * g.width + block.column,
            static_cast<T*>(buffers.scratch) + (pass * rows + block.row) * g.width + block.column,
            g.width);
  }
}

template <class T, class Op>
void run_layer(const Op& op, const RecurrentLayer<T>& layer, const Buffers& buffers) {
  const RecurrentGeometry& g = layer.g;
  for (int64_t item = 0; item < g.items && buffers.inputs[In::lengths] != nullptr; ++item) {
    g.checked_length(read_index(buffers.inputs[In::lengths], layer.length_dtype, item));
  }
  if (!layer.blocks)
    for_each_part(layer.threads, [&](int part) { project_inputs(layer, buffers, part); });
  for_each_part(layer.threads, [&](int part) {
    const Share states = share_of(g.passes * g.items, part, layer.threads);
    for (int64_t pass = 0; pass < g.passes; ++pass) {
      const Share items{std::max<int64_t>(states.begin - pass * g.items, 0),
                        std::min(states.end - pass * g.items, g.items)};
      if (items.begin < items.end) RecurrentWalk<T>(layer, buffers, part, pass, items).run(op);
    }
  });
}

template <class Op, class T>
Kernel prepare_recurrent(const Op& op, const Call& call) {
  const Descs& in = call.inputs;
  const RecurrentGeometry g(in[In::x].shape, in[In::recurrent].shape, op.direction);
  require_blas_sizes({g.steps * g.items, g.width, g.inputs});
  const RecurrentLayer<T> layer{
      g, static_cast<T>(op.clip.value_or(std::numeric_limits<double>::infinity())),
      in[In::lengths].dtype, threads_for(call, op.flops(in, call.outputs) / 2)};
  Kernel kernel = call.row_major_kernel("recurrent:gemm");
  kernel.inputs[In::weight].is_weight = kernel.inputs[In::recurrent].is_weight = true;
  kernel.scratch_bytes = layer.scratch_bytes();
  kernel.run = [op, layer](const Buffers& buffers) { run_layer(op, layer, buffers); };
  return kernel;
}

Kernel prepare_block_lstm(const BlockLstm& op, const Call& call) {
  const Descs& in = call.inputs;
  const BlockPanels panels(BlockLstm::weight(in), cpu().lanes());
  const RecurrentLayer<float> layer{
      op.geometry(in[In::x].shape), static_cast<float>(op.layer.clip.value_or(HUGE_VAL)),
      in[In::lengths].dtype, threads_for(call, op.flops(in, call.outputs) / 4),
      BlockRecall{panels, block_loops(panels, true)}};
  Kernel kernel = call.row_major_kernel("recurrent:blocks_int8");
  panels.ask_for(kernel, BlockLstm::recurrent, BlockLstm::scales);
  kernel.scratch_bytes = layer.scratch_bytes();
  kernel.run = [op, layer](const Buffers& buffers) { run_layer(op.layer, layer, buffers); };
  return kernel;
}

}  // namespace

void implement_recurrent(Registry& registry) {
  registry.implement(Backend::native, prepare_block_lstm);
  offer_for_reals<prepare_recurrent<Lstm, float>, prepare_recurrent<Lstm, double>>(registry);
  offer_for_reals<prepare_recurrent<Gru, float>, prepare_recurrent<Gru, double>>(registry);
}

}  // namespace tenon::native
