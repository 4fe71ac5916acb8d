// The way back through the steps of a record. The gradients of the states are carried in their
// outputs.

#include <algorithm>

#include "backends/native/recurrent/gate_weights.hpp"
#include "backends/native/recurrent/walks.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

struct BackwardLayer : Walks {
  int64_t slopes_width;
  GateWeights recurrent;
};

template <class T>
void walk_backward(const BackwardLayer& layer, const Walk& walk, const Buffers& buffers) {
  const RecurrentGeometry& g = layer.g;
  const bool is_lstm = layer.rule.is_lstm;
  const Cells<T> cells = find_cells<T>();
  for (size_t i = 0; i < (is_lstm ? 2 : 1); ++i)
    start_state(walk, g, sizeof(T), buffers.inputs[RecurrentInput::hidden + i],
                buffers.outputs[1 + i]);
  CellStep<T> cell = layer.cell_step(buffers.in<T>(RecurrentBackward::peepholes), walk.pass);

  const auto point_at = [&](auto& rows, int64_t step, int64_t item) {
    const int64_t time = g.time_at(walk.pass, step);
    const int64_t row = (walk.pass * g.steps + time) * g.items + item;
    rows.record = buffers.in<T>(RecurrentBackward::record) + row * g.record_width();
    rows.dy = buffers.in<T>(RecurrentBackward::dy) +
              ((time * g.passes + walk.pass) * g.items + item) * g.units;
    rows.slopes = buffers.out<T>() + row * layer.slopes_width;
  };
  // Some hundred units take about as long as a line needs to arrive from memory.
  const int64_t rows_ahead = std::min(ceil_div(256, g.units), length(walk.items));

  for (int64_t step = g.steps; step-- > 0;) {
    const int64_t time = g.time_at(walk.pass, step);
    const int64_t first_row = (walk.pass * g.steps + time) * g.items;
    const auto for_items = [&](void (*function)(const CellStep<T>&)) {
      for (int64_t item = walk.items.begin; item < walk.items.end; ++item) {
        const int64_t state = (walk.pass * g.items + item) * g.units;
        cell.hidden = buffers.out<T>(1) + state;
        if (is_lstm) cell.cell = buffers.out<T>(2) + state;
        point_at(cell, step, item);
        const bool wraps = item + rows_ahead >= walk.items.end;
        point_at(cell.ahead, wraps && step > 0 ? step - 1 : step,
                 item + rows_ahead - (wraps ? length(walk.items) : 0));
        if (walk.is_active(time, item))
          function(cell);
        else
          std::fill_n(cell.slopes, layer.slopes_width, T{0});
      }
    };

    // An item that is not active has slopes of zero, so the products leave it as it is.
    const Share items = walk.active_span(time);
    T* const slopes = buffers.out<T>() + (first_row + items.begin) * layer.slopes_width;
    const direct::Pixels<T> dhidden{
        buffers.out<T>(1) + (walk.pass * g.items + items.begin) * g.units, g.units};
    const auto multiply = [&](int64_t block, direct::Pixels<T> y, Into into) {
      layer.recurrent.multiply(
          GateWeights::Product<T>{buffers.in<T>(RecurrentInput::recurrent),
                                  walk.pass,
                                  block == 0 ? size_t{0} : size_t{1},
                                  length(items),
                                  {slopes + block * g.units, layer.slopes_width},
                                  y,
                                  into,
                                  nullptr,
                                  time % 2 == 1});
    };

    for_items(is_lstm ? cells.lstm_backward : cells.gru_backward);
    if (layer.rule.linear_before_reset) {
      multiply(3, dhidden, Into::add);
    } else if (!is_lstm) {
      multiply(2, {slopes + 3 * g.units, layer.slopes_width}, Into::overwrite);
      for_items(cells.gru_reset_backward);
    }
    multiply(0, dhidden, Into::add);
  }
}

Kernel prepare_recurrent_backward(const RecurrentBackward& op, const Call& call) {
  const DType dtype = call.require_reals();
  const Descs& in = call.inputs;
  const Desc& recurrent = in[RecurrentInput::recurrent];
  const Walks walks{op.rule, op.geometry(in[RecurrentBackward::dy].shape, recurrent.shape),
                    in[RecurrentInput::lengths].dtype,
                    threads_for(call, op.flops(in, call.outputs) / 2)};
  require_blas_sizes({walks.g.items});
  const auto layer = std::make_shared<const BackwardLayer>(
      BackwardLayer{walks,
                    call.outputs[0].shape[3],
                    {recurrent, walks.first_width(), GateWeights::Way::from_gates}});
  Kernel kernel = call.row_major_kernel(dtype == DType::f32 ? "recurrent:tiles" : "recurrent:gemm");
  layer->recurrent.describe(kernel.inputs[RecurrentInput::recurrent]);
  kernel.run = [layer, run = dtype == DType::f32 ? walk_backward<float>
                                                 : walk_backward<double>](const Buffers& buffers) {
    layer->check_lengths(buffers);
    for_each_walk(*layer, buffers, [&](const Walk& walk) { run(*layer, walk, buffers); });
  };
  return kernel;
}

}  // namespace

void implement_recurrent_backward(Registry& registry) {
  registry.implement(Backend::native, prepare_recurrent_backward);
}

}  // namespace tenon::native
