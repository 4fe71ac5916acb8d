// LSTM and GRU with the usual activations are Tenon's operators. Any other layer is taken through
// its steps by eager calls.

#include "tenon/ops/recurrent.hpp"

#include "onnx/operators/named_activations.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/cancel.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/pad.hpp"
#include "tenon/ops/quantized.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"
#include "tenon/registry.hpp"

namespace tenon::onnx {
namespace {

constexpr Choice direction{"direction", "forward reverse bidirectional"};

/// One direction of a layer: its activations, and its weights for the state.
struct Pass {
  NDArray activated(size_t activation, const NDArray& x) const {
    const NamedActivation& chosen = activations[activation];
    return chosen.apply(x, chosen.alpha.value_or(0), chosen.beta.value_or(0));
  }
  NDArray gate(size_t activation, const NDArray& x) const {
    if (!node.has_attribute("clip")) return activated(activation, x);
    return activated(activation, clip(x, {-node.real("clip"), node.real("clip")}));
  }
  /// `count` gates from `first` on, along an axis.
  NDArray gates(const NDArray& all, int64_t axis, int64_t first, int64_t count = 1) const {
    const int64_t units = weight.size(1);
    return all.defined() ? slice(all, axis, first * units, (first + count) * units) : all;
  }
  NDArray recalled(const NDArray& state, int64_t first, int64_t count) const {
    return linear(state, gates(weight, 0, first, count), gates(bias, 0, first, count));
  }

  const NodeAttributes& node;
  std::span<const NamedActivation> activations;
  NDArray weight;
  NDArray bias;
  NDArray peepholes;
};

/// A kind of layer.
struct Cell {
  int64_t gates;
  size_t activations;  ///< For each direction. They are Tanh, but for the first of several.
  size_t states;
  /// The next states, from the gates' shares of x.
  Arrays (*advance)(const Pass& pass, const NDArray& from_x, const Arrays& states);
};

Arrays advance_rnn(const Pass& pass, const NDArray& from_x, const Arrays& states) {
  return {pass.gate(0, from_x + pass.recalled(states[0], 0, 1))};
}

Arrays advance_gru(const Pass& pass, const NDArray& from_x, const Arrays& states) {
  const NDArray& before = states[0];
  const NDArray both = pass.gate(0, pass.gates(from_x, 1, 0, 2) + pass.recalled(before, 0, 2));
  const NDArray update = pass.gates(both, 1, 0);
  const NDArray reset = pass.gates(both, 1, 1);
  const NDArray recalled = pass.node.flag("linear_before_reset")
                               ? reset * pass.recalled(before, 2, 1)
                               : pass.recalled(reset * before, 2, 1);
  return {(1 - update) * pass.gate(1, pass.gates(from_x, 1, 2) + recalled) + update * before};
}

Arrays advance_lstm(const Pass& pass, const NDArray& from_x, const Arrays& states) {
  const NDArray sums = from_x + pass.recalled(states[0], 0, 4);
  const auto gate = [&](int64_t index, const NDArray& memory) {
    const NDArray sum = pass.gates(sums, 1, index);
    return pass.gate(
        0, pass.peepholes.defined() ? sum + pass.gates(pass.peepholes, 0, index) * memory : sum);
  };
  const NDArray input = gate(0, states[1]);
  const NDArray forget = pass.node.flag("input_forget") ? 1 - input : gate(2, states[1]);
  const NDArray memory = forget * states[1] + input * pass.gate(1, pass.gates(sums, 1, 3));
  return {gate(1, memory) * pass.activated(2, memory), memory};
}

constexpr Cell rnn_cell{1, 1, 1, advance_rnn};
constexpr Cell gru_cell{3, 2, 1, advance_gru};
constexpr Cell lstm_cell{4, 3, 2, advance_lstm};

const NamedActivation* usual_activation(const Cell& cell, size_t index) {
  return NamedActivation::find(cell.activations > 1 && index % cell.activations == 0 ? "Sigmoid"
                                                                                     : "Tanh");
}

template <const Cell& cell>
bool has_other_activations(const NodeAttributes& node) {
  const std::vector<std::string> names = node.texts("activations");
  for (size_t index = 0; index < names.size(); ++index) {
    if (NamedActivation::find(names[index]) != usual_activation(cell, index)) return true;
  }
  return false;
}

// Each activation that takes an alpha or a beta takes the next of the node's.
std::vector<NamedActivation> activations_of(const NodeAttributes& node, const Cell& cell,
                                            size_t passes) {
  const std::vector<std::string> names = node.texts("activations");
  if (!names.empty() && names.size() < passes * cell.activations)
    fail({"it needs ", passes * cell.activations, " activations"});
  std::vector<double> alphas = node.reals("activation_alpha");
  std::vector<double> betas = node.reals("activation_beta");
  const auto take = [](std::optional<double>& parameter, std::vector<double>& given) {
    if (!parameter || given.empty()) return;
    parameter = given.front();
    given.erase(given.begin());
  };
  std::vector<NamedActivation> chosen;
  for (size_t index = 0; index < passes * cell.activations; ++index) {
    chosen.push_back(names.empty() ? *usual_activation(cell, index)
                                   : *NamedActivation::find(names[index]));
    take(chosen.back().alpha, alphas);
    take(chosen.back().beta, betas);
  }
  return chosen;
}

// The hidden states [T, N, H] of one pass. It advances `states`.
NDArray walk(const Cell& cell, const Pass& pass, const NDArray& from_x, const NDArray& lengths,
             bool is_backwards, Arrays& states) {
  const int64_t steps = from_x.size(0);
  if (steps == 0) return empty(Shape{0}.joined(states[0].shape()), from_x.dtype());
  Arrays y(steps);
  for (int64_t step = 0; step < steps; ++step) {
    throw_if_cancelled();
    const int64_t time = is_backwards ? steps - 1 - step : step;
    const Arrays next = cell.advance(pass, select(from_x, 0, time), states);
    const NDArray is_active = lengths.defined() ? greater(lengths, time) : NDArray();
    y[time] = lengths.defined() ? where(is_active, next[0], 0) : next[0];
    for (size_t index = 0; index < states.size(); ++index)
      states[index] =
          lengths.defined() ? where(is_active, next[index], states[index]) : next[index];
  }
  return stack(y, 0);
}

template <const Cell& cell>
Arrays step_by_step(const Call& call) {
  const bool is_batch_first = call.node.flag("layout");
  const auto time_first = [&](const NDArray& x) { return is_batch_first ? swap_axes(x, 0, 1) : x; };
  check_rank(call[0], "X", 3, 3);
  check_rank(call[2], "R", 3, 3);
  const NDArray x = time_first(call[0]);
  const auto way = static_cast<Direction>(direction.of(call.node));
  const int64_t passes = way == Direction::bidirectional ? 2 : 1;
  const int64_t units = call[2].size(2);
  const int64_t width = cell.gates * units;
  const Shape state =
      is_batch_first ? Shape{x.size(1), passes, units} : Shape{passes, x.size(1), units};
  const Shape shapes[] = {call[0].shape(),
                          {passes, width, x.size(2)},
                          {passes, width, units},
                          {passes, 2 * width},
                          {x.size(1)},
                          state,
                          state,
                          {passes, 3 * units}};
  for (size_t input = 0; input < std::size(shapes); ++input) {
    if (call.has(input) && call[input].shape() != shapes[input])
      fail({"its input ", input, " must be ", shapes[input], ", but is ", call[input].shape()});
  }
  for (const int64_t length : call.integers(4)) {
    if (length < 0 || length > x.size(0))
      fail({"length ", length, " is out of range for ", x.size(0), " steps"});
  }

  const std::vector<NamedActivation> activations = activations_of(call.node, cell, passes);
  std::vector<Arrays> results(1 + cell.states);
  for (int64_t index = 0; index < passes; ++index) {
    const auto own = [&](size_t input) {
      return call.has(input) ? select(call[input], 0, index) : NDArray();
    };
    const Arrays biases = call.has(3) ? split_evenly(own(3), 2) : Arrays(2);
    const Pass pass{call.node, std::span(activations).subspan(index * cell.activations), own(2),
                    biases[1], own(7)};
    Arrays states;
    for (size_t input = 5; input < 5 + cell.states; ++input)
      states.push_back(call.has(input) ? select(time_first(call[input]), 0, index)
                                       : zeros({x.size(1), units}, x.dtype()));
    results[0].push_back(walk(cell, pass, linear(x, own(1), biases[0]),
                              call.has(4) ? unsqueeze(call[4], {1}) : NDArray(),
                              index == 1 || way == Direction::reverse, states));
    for (size_t kind = 0; kind < cell.states; ++kind) results[1 + kind].push_back(states[kind]);
  }
  const NDArray y = stack(results[0], 1);
  Arrays outputs{is_batch_first ? transpose(y, {2, 0, 1, 3}) : y};
  for (size_t kind = 1; kind < results.size(); ++kind)
    outputs.push_back(time_first(stack(results[kind], 0)));
  return outputs;
}

RecurrentOptions options_of(const Call& call) {
  const NodeAttributes& node = call.node;
  RecurrentOptions options{.direction = static_cast<Direction>(direction.of(node)),
                           .initial = {call.optional(5), call.optional(6)},
                           .lengths = call.optional(4),
                           .batch_first = node.flag("layout"),
                           .linear_before_reset = node.flag("linear_before_reset"),
                           .couple_gates = node.flag("input_forget")};
  if (node.has_attribute("clip")) options.clip = node.real("clip");
  return options;
}

template <const Cell& cell, RecurrentResult (*layer)(const NDArray&, const RecurrentWeights&,
                                                     const RecurrentOptions&, const Output&)>
Arrays recurrent(const Call& call) {
  if (has_other_activations<cell>(call.node)) return each_rounded_once<step_by_step<cell>>(call);
  const RecurrentResult result =
      layer(call[0], {call[1], call[2], call.optional(3), call.optional(7)}, options_of(call), {});
  return {result.y, result.state.hidden, result.state.cell};
}

/// A weight of DynamicQuantizeLSTM: bytes [D, terms, 4 * H], with a scale for each direction or
/// each column. It is kept as the rows [D * 4 * H, terms] of both directions.
struct QuantizedWeight {
  QuantizedWeight(const Call& call, size_t input, size_t scale) {
    const NDArray& given = call[input];
    check_rank(given, "a weight", 3, 3);
    const Shape rows{given.size(0), given.size(2)};
    const auto per_row = [&](const NDArray& values) {
      return reshape(broadcast_to(reshape(values, {rows[0], -1}), rows), {rows.product(), 1});
    };
    bytes = flatten(swap_axes(given, 1, 2), 0, 1);
    scales = per_row(call[scale]);
    zero_points = per_row(call[scale + 1]);
    shape = rows.joined({given.size(1)});
  }

  NDArray numbers() const {
    return reshape((bytes.astype(DType::f32) - zero_points.astype(DType::f32)) * scales, shape);
  }

  NDArray bytes;
  NDArray scales;
  NDArray zero_points;
  Shape shape;  ///< As LSTM has it.
};

Arrays import_quantized_lstm(const Call& call) {
  const QuantizedWeight weight(call, 1, 8);
  const QuantizedWeight recalled(call, 2, 10);
  if (has_other_activations<lstm_cell>(call.node))
    return step_by_step<lstm_cell>(call.with(1, weight.numbers()).with(2, recalled.numbers()));

  const QuantizedArray x = dynamic_quantize(call[0]);
  NDArray gates = integer_product(x.values, transpose(weight.bytes), x.zero_point,
                                  flatten(weight.zero_points, 0))
                      .astype(DType::f32) *
                  (x.scale * flatten(weight.scales, 0));
  if (call.has(3))
    gates = gates + flatten(sum(reshape(call[3], {weight.shape[0], 2, -1}), {{1}}), 0);

  // The format's codes are unsigned, and fill whole blocks.
  const int64_t units = recalled.shape[2];
  const int64_t block = units % 128 == 0 ? 128 : 32;
  const Shape grid{recalled.bytes.size(0), (units + block - 1) / block};
  const auto codes = [](const NDArray& bytes) {
    return bytes.dtype() == DType::u8 ? bytes : bytes.astype(DType::u8) + 128;
  };
  const NDArray blocks =
      reshape(pad(codes(recalled.bytes), {{0}, {grid[1] * block - units}}), grid.joined({block}));
  Attributes attributes{{"direction", std::string(call.node.text("direction", "forward"))},
                        {"couple_gates", call.node.flag("input_forget")}};
  if (call.node.has_attribute("clip")) attributes.emplace_back("clip", call.node.real("clip"));
  return tenon::call("block_lstm",
                     {gates, blocks, broadcast_to(recalled.scales, grid),
                      broadcast_to(codes(recalled.zero_points), grid), call.optional(4),
                      call.optional(5), call.optional(6), call.optional(7)},
                     attributes);
}

std::string refuse_modes(const NodeAttributes& node) {
  const std::string refusal = refuse_activations(node.texts("activations"));
  return refusal.empty() ? refuse_others<direction>(node) : refusal;
}

constexpr Traits of_lstm = {.refusal = refuse_modes,
                            .is_dynamic_if = has_other_activations<lstm_cell>};

constexpr Operator recurrent_table[] = {
    {"GRU",
     recurrent<gru_cell, gru>,
     {.since = 3, .refusal = refuse_modes, .is_dynamic_if = has_other_activations<gru_cell>}},
    {"LSTM", recurrent<lstm_cell, lstm>, of_lstm},
    {"RNN",
     each_rounded_once<step_by_step<rnn_cell>>,
     {.is_dynamic = true, .refusal = refuse_modes}},
    {"com.microsoft.DynamicQuantizeLSTM", import_quantized_lstm, of_lstm},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return recurrent_table; }

}  // namespace tenon::onnx
