// Backpropagation through time. The forward kernels keep no gates, so each pass is run again with
// ordinary operators and then walked backwards.

#include <algorithm>
#include <functional>

#include "ops/recurrent.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

using In = RecurrentInput;

/// An activation of clipped values.
class Gate {
 public:
  enum Kind : uint8_t { logistic, hyperbolic };

  Gate(Kind kind, const NDArray& x, std::optional<double> bound) : kind_(kind), bound_(bound) {
    const NDArray clipped = bound ? clip(x, {-*bound, bound}) : x;
    y = kind == logistic ? sigmoid(clipped) : tanh(clipped);
    if (bound) x_ = x;
  }

  NDArray backward(const NDArray& dy) const {
    const NDArray dx = kind_ == logistic ? sigmoid_backward(dy, y) : tanh_backward(dy, y);
    return bound_ ? clip_backward(dx, x_, {-*bound_, bound_}) : dx;
  }

  NDArray y;

 private:
  Kind kind_;
  std::optional<double> bound_;
  NDArray x_;
};

/// The gradients that leave one step. A state is the hidden one, then an LSTM's cell.
struct StepGradients {
  Arrays state;
  NDArray from_x;      ///< Of the gates' shares from x, [N, G * H].
  NDArray from_state;  ///< Of their shares from the state.
  NDArray peepholes;   ///< Per item.
};

struct Step {
  Arrays state;
  NDArray last_operand;  ///< What the last gate's recurrent weights multiply.
  std::function<StepGradients(const Arrays& state_gradient)> backward;
};

/// The weights of one pass. Peepholes may be undefined.
struct PassWeights {
  NDArray recurrent;
  NDArray recurrent_bias;
  NDArray peepholes;
};

Step take_step(const Lstm& op, const PassWeights& w, const NDArray& from_x, const Arrays& state) {
  const NDArray& cell = state[1];
  const Arrays z = split_evenly(from_x + linear(state[0], w.recurrent, w.recurrent_bias), 4, 1);
  const Arrays peepholes = w.peepholes.defined() ? split_evenly(w.peepholes, 3) : Arrays{};
  const auto peeping = [peepholes](const NDArray& sum, size_t gate, const NDArray& factor) {
    return peepholes.empty() ? sum : sum + factor * peepholes[gate];
  };
  const Gate input(Gate::logistic, peeping(z[0], 0, cell), op.clip);
  const Gate forget(Gate::logistic, peeping(z[2], 2, cell), op.clip);
  const Gate candidate(Gate::hyperbolic, z[3], op.clip);
  const NDArray kept = op.couple_gates ? 1 - input.y : forget.y;
  const NDArray next_cell = kept * cell + input.y * candidate.y;
  const Gate output(Gate::logistic, peeping(z[1], 1, next_cell), op.clip);
  const Gate shown(Gate::hyperbolic, next_cell, {});

  const auto backward = [=](const Arrays& d) {
    const NDArray d_output = output.backward(d[0] * shown.y);
    const NDArray d_cell = peeping(d[1] + shown.backward(d[0] * output.y), 1, d_output);
    const NDArray d_input =
        input.backward(d_cell * (op.couple_gates ? candidate.y - cell : candidate.y));
    const NDArray d_forget =
        op.couple_gates ? zeros(cell.shape(), cell.dtype()) : forget.backward(d_cell * cell);
    const NDArray dz =
        concat({d_input, d_output, d_forget, candidate.backward(d_cell * input.y)}, 1);
    StepGradients result{
        {matmul(dz, w.recurrent), peeping(peeping(d_cell * kept, 0, d_input), 2, d_forget)},
        dz,
        dz,
        {}};
    if (w.peepholes.defined()) {
      result.peepholes = concat({d_input * cell, d_output * next_cell, d_forget * cell}, 1);
    }
    return result;
  };
  return {{output.y * shown.y, next_cell}, state[0], backward};
}

Step take_step(const Gru& op, const PassWeights& w, const NDArray& from_x, const Arrays& state) {
  const NDArray& hidden = state[0];
  const int64_t units = hidden.size(1);
  const Arrays x = split_evenly(from_x, 3, 1);
  const Arrays weights = split(w.recurrent, {2 * units, units});
  const Arrays biases = split(w.recurrent_bias, {2 * units, units});
  const Arrays z = split_evenly(linear(hidden, weights[0], biases[0]), 2, 1);
  const Gate update(Gate::logistic, x[0] + z[0], op.clip);
  const Gate reset(Gate::logistic, x[1] + z[1], op.clip);
  const bool resets_product = op.linear_before_reset;
  const NDArray operand = resets_product ? hidden : reset.y * hidden;
  const NDArray product = linear(operand, weights[1], biases[1]);
  const Gate candidate(Gate::hyperbolic, x[2] + (resets_product ? reset.y * product : product),
                       op.clip);

  const auto backward = [=](const Arrays& d) {
    const NDArray d_update = update.backward(d[0] * (hidden - candidate.y));
    const NDArray d_candidate = candidate.backward(d[0] * (1 - update.y));
    const NDArray d_product = resets_product ? d_candidate * reset.y : d_candidate;
    const NDArray d_operand = matmul(d_product, weights[1]);
    const NDArray d_reset =
        reset.backward(resets_product ? d_candidate * product : d_operand * hidden);
    const NDArray dz = concat({d_update, d_reset}, 1);
    const NDArray d_hidden = d[0] * update.y + matmul(dz, weights[0]) +
                             (resets_product ? d_operand : d_operand * reset.y);
    return StepGradients{{d_hidden}, concat({dz, d_candidate}, 1), concat({dz, d_product}, 1), {}};
  };
  return {{(1 - update.y) * candidate.y + update.y * hidden}, operand, backward};
}

/// The gradients of one pass of a layer.
class Pass {
 public:
  Pass(const GradientArgs& args, const RecurrentGeometry& g, int64_t pass)
      : args_(args), g_(g), pass_(pass), x_(args.inputs[In::x]) {
    const NDArray& lengths = args.inputs[In::lengths];
    if (!lengths.defined()) return;
    const NDArray times = arange(0, static_cast<double>(g.steps), 1, lengths.dtype());
    active_ = less(reshape(times, {g.steps, 1, 1}), reshape(lengths, {g.items, 1}));
    // Whatever lies past an item's end, even NaN, must not reach the weights' gradients.
    x_ = where(active_, x_, 0);
  }

  template <class Layer>
  void run_forward(const Layer& op) {
    const Arrays biases = split_evenly(own_or_zeros(In::bias, {2 * g_.width}), 2);
    const PassWeights weights{own(In::recurrent), biases[1], own(In::peepholes)};
    const NDArray from_x = linear(x_, own(In::weight), biases[0]);
    Arrays state;
    for (size_t i = 0; i + 1 < args_.output_gradients.size(); ++i) {
      state.push_back(own_or_zeros(In::hidden + i, {g_.items, g_.units}));
    }
    for (int64_t step = 0; step < g_.steps; ++step) {
      const int64_t time = g_.time_at(pass_, step);
      hidden_[time] = state[0];
      steps_.push_back(take_step(op, weights, select(from_x, 0, time), state));
      operands_[time] = steps_.back().last_operand;
      state = if_active(time, steps_.back().state, state);
    }
  }

  /// One per input of an LSTM, without the axis of directions.
  Arrays run_backward() {
    Arrays carried;
    for (size_t i = 1; i < args_.output_gradients.size(); ++i) {
      carried.push_back(select(args_.output_gradients[i], 0, pass_));
    }
    const Arrays nothing(carried.size(), zeros({}, x_.dtype()));
    const NDArray dy = select(args_.output_gradients[0], 1, pass_);
    Arrays from_x(g_.steps);
    Arrays from_state(g_.steps);
    Arrays peepholes;
    for (int64_t step = g_.steps; step-- > 0; steps_.pop_back()) {
      const int64_t time = g_.time_at(pass_, step);
      Arrays arriving = carried;
      arriving[0] = carried[0] + select(dy, 0, time);
      const StepGradients leaving = steps_.back().backward(if_active(time, arriving, nothing));
      carried = if_active(time, leaving.state, carried);
      from_x[time] = leaving.from_x;
      from_state[time] = leaving.from_state;
      if (leaving.peepholes.defined()) peepholes.push_back(leaving.peepholes);
    }

    Arrays result = weight_gradients(concat(from_x), concat(from_state));
    std::ranges::copy(carried, result.begin() + In::hidden);
    if (!peepholes.empty()) result[In::peepholes] = sum(concat(peepholes), {.axes = {0}});
    return result;
  }

 private:
  NDArray own(size_t input) const {
    const bool given = input < args_.inputs.size() && args_.inputs[input].defined();
    return given ? select(args_.inputs[input], 0, pass_) : NDArray();
  }

  NDArray own_or_zeros(size_t input, const Shape& shape) const {
    const NDArray array = own(input);
    return array.defined() ? array : zeros(shape, x_.dtype());
  }

  /// `arrays` for the items that have not ended at `time`, and `others` for the rest.
  Arrays if_active(int64_t time, Arrays arrays, const Arrays& others) const {
    for (size_t i = 0; i < arrays.size() && active_.defined(); ++i) {
      arrays[i] = where(select(active_, 0, time), arrays[i], others[i]);
    }
    return arrays;
  }

  /// From the gates' gradients at all times, each [T * N, G * H].
  Arrays weight_gradients(const NDArray& from_x, const NDArray& from_state) const {
    const Arrays gates = split(transpose(from_state), {g_.width - g_.units, g_.units});
    Arrays result(In::peepholes + 1);
    if (args_.wanted[In::x]) result[In::x] = reshape(matmul(from_x, own(In::weight)), x_.shape());
    result[In::weight] = matmul(transpose(from_x), flatten(x_, 0, 1));
    result[In::recurrent] =
        concat({matmul(gates[0], concat(hidden_)), matmul(gates[1], concat(operands_))});
    result[In::bias] = concat({sum(from_x, {.axes = {0}}), sum(from_state, {.axes = {0}})});
    return result;
  }

  const GradientArgs& args_;
  const RecurrentGeometry& g_;
  int64_t pass_;
  NDArray x_;
  NDArray active_;  ///< [T, N, 1]; undefined if no item ends early.
  std::vector<Step> steps_;
  Arrays hidden_ = Arrays(g_.steps);  ///< Before each time.
  Arrays operands_ = Arrays(g_.steps);
};

template <class Layer>
Arrays layer_gradient(const Layer& op, const GradientArgs& args) {
  const Descs& in = args.input_descs;
  const RecurrentGeometry g(in[In::x].shape, in[In::recurrent].shape, op.direction);
  Arrays result(in.size());
  std::vector<Arrays> by_input(in.size());
  const bool has_steps = g.steps > 0 && g.units > 0;
  for (int64_t index = 0; index < g.passes && has_steps; ++index) {
    Pass pass(args, g, index);
    pass.run_forward(op);
    const Arrays gradients = pass.run_backward();
    for (size_t i = 0; i < in.size(); ++i) by_input[i].push_back(gradients[i]);
  }
  for (size_t i = 0; i < in.size(); ++i) {
    if (!in[i] || !args.wanted[i]) continue;
    const bool is_state = i == In::hidden || i == In::cell;
    if (has_steps)
      result[i] = i == In::x ? add_n(by_input[i]) : stack(by_input[i]);
    else if (is_state)
      result[i] = args.output_gradients[1 + i - In::hidden];
    else
      result[i] = zeros(in[i].shape, in[i].dtype);
  }
  return result;
}

}  // namespace

Arrays Lstm::gradient(const GradientArgs& args) const { return layer_gradient(*this, args); }
Arrays Gru::gradient(const GradientArgs& args) const { return layer_gradient(*this, args); }

}  // namespace tenon
