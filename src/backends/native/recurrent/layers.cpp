// Items and directions never meet, so each thread takes some of them through all their steps.

#include <algorithm>
#include <limits>

#include "backends/native/matmul/gemm.hpp"
#include "backends/native/movement/layouts.hpp"
#include "backends/native/recurrent/cells.hpp"
#include "backends/native/simd/reals.hpp"
#include "backends/native/team/team.hpp"
#include "core/parallel.hpp"
#include "ops/recurrent.hpp"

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

template <class T>
struct RecurrentLayer {
  int64_t projected_floats() const { return g.passes * g.steps * g.items * g.width; }
  /// The gates' shares from x at all times, those from the state, and the state after a reset.
  size_t scratch_bytes() const {
    return (projected_floats() + g.passes * g.items * (g.width + g.units)) * sizeof(T);
  }

  RecurrentGeometry g;
  T clip;
  DType length_dtype;
  int threads;
  Cells<T> cells = find_cells<T>();
};

/// Some items of one pass.
template <class T>
class RecurrentWalk {
 public:
  RecurrentWalk(const RecurrentLayer<T>& layer, const Buffers& buffers, int64_t pass, Share items)
      : layer_(layer), g_(layer.g), buffers_(buffers), pass_(pass), items_(items) {}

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
    const int64_t row = first * g_.units;
    const T* bias = buffers_.in<T>(In::bias);
    project<T>({items_.end - items_.begin, count * g_.units, g_.units}, states,
               buffers_.in<T>(In::recurrent) + (pass_ * g_.width + row) * g_.units,
               bias == nullptr ? nullptr : bias + (2 * pass_ + 1) * g_.width + row,
               from_state(items_.begin) + row, g_.width);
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
    const T* from_x = scratch() + ((pass_ * g_.steps + time_) * g_.items + item) * g_.width;
    return {g_.units, layer_.clip, from_x, from_state(item), state(1, item)};
  }

  int64_t state_of(int64_t item) const { return pass_ * g_.items + item; }
  T* state(size_t output, int64_t item) const {
    return buffers_.out<T>(output) + state_of(item) * g_.units;
  }
  T* scratch() const { return static_cast<T*>(buffers_.scratch); }
  T* from_state(int64_t item) const {
    return scratch() + layer_.projected_floats() + state_of(item) * g_.width;
  }
  T* reset_state(int64_t item) const {
    return scratch() + layer_.projected_floats() + g_.passes * g_.items * g_.width +
           state_of(item) * g_.units;
  }

  const RecurrentLayer<T>& layer_;
  const RecurrentGeometry& g_;
  const Buffers& buffers_;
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
  for_each_part(layer.threads, [&](int part) { project_inputs(layer, buffers, part); });
  for_each_part(layer.threads, [&](int part) {
    const Share states = share_of(g.passes * g.items, part, layer.threads);
    for (int64_t pass = 0; pass < g.passes; ++pass) {
      const Share items{std::max<int64_t>(states.begin - pass * g.items, 0),
                        std::min(states.end - pass * g.items, g.items)};
      if (items.begin < items.end) RecurrentWalk<T>(layer, buffers, pass, items).run(op);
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

}  // namespace

void implement_recurrent(Registry& registry) {
  offer_for_reals<prepare_recurrent<Lstm, float>, prepare_recurrent<Lstm, double>>(registry);
  offer_for_reals<prepare_recurrent<Gru, float>, prepare_recurrent<Gru, double>>(registry);
}

}  // namespace tenon::native
