#include "ops/recurrent.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/function_ref.hpp"
#include "ops/blocks.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

using In = RecurrentInput;
using Vector = std::vector<double>;

/// Checks what both layers have, and describes y and the last hidden state.
Descs infer_layer(DescSpan in, const OpNames& names, int64_t gates, Direction direction,
                  std::optional<double> clip) {
  require_floating(in[In::x], "x");
  require_rank(in[In::x], "x", 3, 3);
  require_rank(in[In::recurrent], "recurrent", 3, 3);
  require_index_dtype(in[In::lengths], "lengths");
  require(clip.value_or(1) > 0, "clip must be positive, but is ", clip.value_or(1));
  const RecurrentGeometry g(in[In::x].shape, in[In::recurrent].shape, direction);
  const int64_t width = gates * g.units;
  const Shape state{g.passes, g.items, g.units};
  const Shape shapes[] = {in[In::x].shape,
                          {g.passes, width, g.inputs},
                          {g.passes, width, g.units},
                          {g.passes, checked_multiply(2, width)},
                          {g.items},
                          state,
                          state,
                          {g.passes, 3 * g.units}};
  for (size_t i = 0; i < in.size(); ++i) {
    require_shape(in[i], names.inputs[i], shapes[i]);
    if (i != In::lengths) require_same_dtype(in[i], names.inputs[i], in[In::x], "x");
  }
  return {Desc(Shape{g.steps}.joined(state), in[In::x].dtype), Desc(state, in[In::x].dtype)};
}

/// One item's state in one pass, and the weights of that pass.
struct Cell {
  /// A gate's share from x, and from a state, each with its bias.
  double from_x(int64_t gate, int64_t unit) const {
    return product(in[In::weight], gate, unit, x, 0);
  }
  double from_state(int64_t gate, int64_t unit, const Vector& state) const {
    return product(in[In::recurrent], gate, unit, state, 1);
  }
  double gate(int64_t gate, int64_t unit) const {
    return from_x(gate, unit) + from_state(gate, unit, hidden);
  }

  double product(const Values& weights, int64_t gate, int64_t unit, const Vector& vector,
                 int64_t bias) const {
    const int64_t row = gate * g.units + unit;
    double sum = in[In::bias] ? in[In::bias][(2 * pass + bias) * g.width + row] : 0;
    int64_t position = (pass * g.width + row) * std::ssize(vector);
    for (const double value : vector) sum += weights[position++] * value;
    return sum;
  }

  /// Notes a value in block `block` of the step's record, if one is kept, and gives it back.
  double noted(int64_t block, int64_t unit, double value) const {
    if (record != nullptr) record[block * g.units + unit] = value;
    return value;
  }

  Inputs in;
  const RecurrentGeometry& g;
  int64_t pass;
  Vector x;
  Vector hidden;
  Vector memory;
  double* record = nullptr;
};

/// Walks each item through each pass. `advance` gives the next hidden state. An output after those
/// of the layer is its record.
void run_layer(Inputs in, Outputs out, const RecurrentGeometry& g,
               FunctionRef<Vector(Cell&)> advance) {
  const bool has_cell = in.size() > In::cell;
  for (int64_t state = 0; state < g.passes * g.items; ++state) {
    const int64_t item = state % g.items;
    const auto initial = [&](size_t input) {
      if (input >= in.size() || !in[input]) return Vector(g.units);
      const double* first = in[input].as<double>() + state * g.units;
      return Vector(first, first + g.units);
    };
    Cell cell{in, g, state / g.items, {}, initial(In::hidden), initial(In::cell)};
    const Values& lengths = in[In::lengths];
    const int64_t length = lengths ? g.checked_length(lengths.integer(item)) : g.steps;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t time = g.runs_backwards(cell.pass) ? length - 1 - step : step;
      const double* x = in[In::x].as<double>() + (time * g.items + item) * g.inputs;
      cell.x.assign(x, x + g.inputs);
      if (out.size() > (has_cell ? 3 : 2)) {
        const int64_t row = (cell.pass * g.steps + time) * g.items + item;
        cell.record = out.back().as<double>() + row * g.record_width();
        std::ranges::copy(cell.hidden, cell.record + g.width + g.units);
      }
      cell.hidden = advance(cell);
      std::ranges::copy(cell.hidden,
                        out[0].as<double>() + (time * g.passes * g.items + state) * g.units);
    }
    std::ranges::copy(cell.hidden, out[1].as<double>() + state * g.units);
    if (has_cell) std::ranges::copy(cell.memory, out[2].as<double>() + state * g.units);
  }
}

double clipped(double value, std::optional<double> clip) {
  return clip ? std::clamp(value, -*clip, *clip) : value;
}

double logistic(double value, std::optional<double> clip) {
  return 1 / (1 + std::exp(-clipped(value, clip)));
}

/// The next hidden state of an LSTM, whose gates have the sums that `sum_of(gate, unit)` gives.
Vector advance_lstm(const Lstm& op, Cell& cell, FunctionRef<double(int64_t, int64_t)> sum_of) {
  const int64_t units = cell.g.units;
  Vector next(units);
  for (int64_t unit = 0; unit < units; ++unit) {
    double& memory = cell.memory[unit];
    cell.noted(4, unit, memory);
    double sums[4];
    for (int64_t index = 0; index < 4; ++index)
      sums[index] = cell.noted(index, unit, sum_of(index, unit));
    const auto gate = [&](int64_t index) {
      const Values& peepholes = cell.in[In::peepholes];
      const double peep =
          peepholes ? peepholes[(3 * cell.pass + index) * units + unit] * memory : 0;
      return logistic(sums[index] + peep, op.clip);
    };
    const double input = gate(0);
    const double forget = op.couple_gates ? 1 - input : gate(2);
    memory = forget * memory + input * std::tanh(clipped(sums[3], op.clip));
    next[unit] = gate(1) * std::tanh(memory);
  }
  return next;
}

/// Each step sums products of x and of the state, and hands its error on to the next.
Rounding layer_rounding(Inputs in) {
  const auto terms = static_cast<double>(in[In::x].shape[2] + in[In::recurrent].shape[2]);
  const double gate = Rounding::of_products(terms, in[In::x], in[In::weight]).magnitude;
  return {terms * static_cast<double>(in[In::x].shape[0]), std::max(gate, 1.0)};
}

double layer_flops(DescSpan in) {
  return 2 * static_cast<double>(in[In::x].shape[0] * in[In::x].shape[1]) *
         static_cast<double>(in[In::weight].size() + in[In::recurrent].size());
}

/// Runs a layer, with the axes of `batch_first` moved to where the operator has them and back.
RecurrentResult run_op(const Op& op, Arrays inputs, bool batch_first, Output out) {
  if (batch_first) {
    for (const size_t i : {In::x, In::hidden, In::cell}) {
      const bool fits = i < inputs.size() && inputs[i].defined() && inputs[i].rank() == 3;
      if (fits) inputs[i] = swap_axes(inputs[i], 0, 1);
    }
    if (out.array.defined() && out.array.rank() == 4)
      out.array = transpose(out.array, {1, 2, 0, 3});
  }
  Arrays results = dispatch(op, inputs, {&out, 1});
  if (op.names().untracked.size() > 0) results.pop_back();
  for (NDArray& result : results) {
    if (!batch_first || !result.defined()) continue;
    result = result.rank() == 4 ? transpose(result, {2, 0, 1, 3}) : swap_axes(result, 0, 1);
  }
  results.resize(3);
  return {results[0], {results[1], results[2]}};
}

/// The same, keeping a record if a gradient may be asked for.
template <class Layer>
RecurrentResult run(const Layer& layer, const Arrays& inputs, bool batch_first, const Output& out) {
  const auto is_tracked = [](const NDArray& x) { return x.defined() && may_need_gradient(x); };
  if (std::ranges::none_of(inputs, is_tracked))
    return run_op(OpOf(layer), inputs, batch_first, out);
  return run_op(OpOf<InTraining<Layer>>({layer}), inputs, batch_first, out);
}

}  // namespace

RecurrentGeometry::RecurrentGeometry(const Shape& x, const Shape& recurrent, Direction direction)
    : steps(x[0]),
      items(x[1]),
      inputs(x[2]),
      passes(direction == Direction::bidirectional ? 2 : 1),
      units(recurrent[2]),
      width(recurrent[1]),
      is_reversed(direction == Direction::reverse) {}

int64_t RecurrentGeometry::checked_length(int64_t length) const {
  require(length >= 0 && length <= steps, "length ", length, " is out of range for ", steps,
          " steps");
  return length;
}

Descs Lstm::infer(DescSpan in) const {
  const Descs outputs = infer_layer(in, names, 4, direction, clip);
  return {outputs[0], outputs[1], outputs[1]};
}

void Lstm::reference(Inputs in, Outputs out) const {
  run_layer(in, out, {in[In::x].shape, in[In::recurrent].shape, direction}, [&](Cell& cell) {
    return advance_lstm(*this, cell,
                        [&](int64_t gate, int64_t unit) { return cell.gate(gate, unit); });
  });
}

RecurrentGeometry BlockLstm::geometry(const Shape& x) const {
  const int64_t passes = layer.direction == Direction::bidirectional ? 2 : 1;
  require(x[2] % (4 * passes) == 0, "x ", x, " must hold four gates for each direction");
  return {x, {passes, x[2] / passes, x[2] / passes / 4}, layer.direction};
}

Descs BlockLstm::infer(DescSpan in) const {
  require_dtype(in[In::x], "x", DType::f32);
  require_rank(in[In::x], "x", 3, 3);
  const RecurrentGeometry g = geometry(in[In::x].shape);
  const BlockGeometry stored = weight(in);
  require(stored.rows == g.inputs && stored.terms == round_up(g.units, stored.block), "the weight ",
          in[recurrent].shape, " does not suit the gates of x ", in[In::x].shape);
  Descs plain(in.begin(), in.end());
  plain[In::weight] = {{g.passes, g.width, g.inputs}, DType::f32};
  plain[In::recurrent] = {{g.passes, g.width, g.units}, DType::f32};
  plain[In::bias] = {};
  return layer.infer(plain);
}

void BlockLstm::reference(Inputs in, Outputs out) const {
  const RecurrentGeometry g = geometry(in[In::x].shape);
  const WeightRows rows(BlockFormat::bits8, in[recurrent], in[scales], in[zero_points]);
  run_layer(in, out, g, [&](Cell& cell) {
    round_in_units(cell.hidden);
    return advance_lstm(layer, cell, [&](int64_t gate, int64_t unit) {
      const int64_t row = cell.pass * g.width + gate * g.units + unit;
      const std::vector<float> weights = rows[row];
      return std::inner_product(cell.hidden.begin(), cell.hidden.end(), weights.begin(),
                                cell.x[row]);
    });
  });
}

// The last digit of a state can change its byte, which moves a gate by a 127th of a weight.
Rounding BlockLstm::rounding(Inputs in) const {
  const RecurrentGeometry g = geometry(in[In::x].shape);
  return {static_cast<double>(g.units * g.steps), 1, 4 * largest_magnitude(in[scales])};
}

double BlockLstm::flops(DescSpan in, DescSpan /*out*/) const {
  return 2.0 * in[In::x].size() * geometry(in[In::x].shape).units;
}

Descs Gru::infer(DescSpan in) const { return infer_layer(in, names, 3, direction, clip); }

void Gru::reference(Inputs in, Outputs out) const {
  run_layer(in, out, {in[In::x].shape, in[In::recurrent].shape, direction}, [&](Cell& cell) {
    Vector reset;
    Vector reset_state;
    for (int64_t unit = 0; unit < cell.g.units; ++unit) {
      reset.push_back(logistic(cell.noted(1, unit, cell.gate(1, unit)), clip));
      reset_state.push_back(reset[unit] * cell.hidden[unit]);
    }
    Vector next;
    for (int64_t unit = 0; unit < cell.g.units; ++unit) {
      const double update = logistic(cell.noted(0, unit, cell.gate(0, unit)), clip);
      const double recalled =
          cell.from_state(2, unit, linear_before_reset ? cell.hidden : reset_state);
      cell.noted(3, unit, linear_before_reset ? recalled : reset_state[unit]);
      double sum = cell.noted(2, unit, cell.from_x(2, unit) + (linear_before_reset ? 0 : recalled));
      if (linear_before_reset) sum += reset[unit] * recalled;
      const double candidate = std::tanh(clipped(sum, clip));
      next.push_back((1 - update) * candidate + update * cell.hidden[unit]);
    }
    return next;
  });
}

Rounding Lstm::rounding(Inputs in) const { return layer_rounding(in); }
Rounding Gru::rounding(Inputs in) const { return layer_rounding(in); }

double Lstm::flops(DescSpan in, DescSpan /*out*/) const { return layer_flops(in); }
double Gru::flops(DescSpan in, DescSpan /*out*/) const { return layer_flops(in); }

RecurrentResult lstm(const NDArray& x, const RecurrentWeights& weights,
                     const RecurrentOptions& options, const Output& out) {
  require(!options.linear_before_reset, "lstm: linear_before_reset is an option of gru");
  return run(Lstm{options.direction, options.clip, options.couple_gates},
             {x, weights.input, weights.recurrent, weights.bias, options.lengths,
              options.initial.hidden, options.initial.cell, weights.peepholes},
             options.batch_first, out);
}

RecurrentResult gru(const NDArray& x, const RecurrentWeights& weights,
                    const RecurrentOptions& options, const Output& out) {
  require(!weights.peepholes.defined() && !options.initial.cell.defined() && !options.couple_gates,
          "gru: only lstm has peepholes, a cell state and coupled gates");
  return run(
      Gru{options.direction, options.clip, options.linear_before_reset},
      {x, weights.input, weights.recurrent, weights.bias, options.lengths, options.initial.hidden},
      options.batch_first, out);
}

}  // namespace tenon
