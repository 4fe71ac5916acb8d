#pragma once

#include "ops/block_weight.hpp"
#include "runtime/operator/op.hpp"
#include "tenon/ops/recurrent.hpp"

namespace tenon {

constexpr NameList names_of(Direction /*unused*/) { return "forward reverse bidirectional"; }

/// Where each array is among the inputs of Lstm and Gru, which lacks the last two.
struct RecurrentInput {
  enum : uint8_t { x, weight, recurrent, bias, lengths, hidden, cell, peepholes };
};

/// The sizes of a recurrent layer.
struct RecurrentGeometry {
  RecurrentGeometry(const Shape& x, const Shape& recurrent, Direction direction);

  bool runs_backwards(int64_t pass) const { return pass == 1 || is_reversed; }
  /// The time that a pass, one per direction, reaches at `step`.
  int64_t time_at(int64_t pass, int64_t step) const {
    return runs_backwards(pass) ? steps - 1 - step : step;
  }
  /// Gives `length`, after checking it against the steps.
  int64_t checked_length(int64_t length) const;
  int64_t record_width() const { return width + 2 * units; }

  int64_t steps;
  int64_t items;
  int64_t inputs;
  int64_t passes;
  int64_t units;
  int64_t width;  ///< The units of all gates.
  bool is_reversed;
};

/// How a layer's cells work, in one form for both kinds.
struct CellRule {
  bool is_lstm = true;
  Direction direction = Direction::forward;
  std::optional<double> clip;
  bool couple_gates = false;
  bool linear_before_reset = false;
};

struct Lstm {
  static constexpr OpNames names{
      .op = "lstm",
      .inputs = "x weight recurrent bias? lengths? hidden? cell? peepholes?",
      .outputs = "y last_hidden last_cell",
      .attributes = "direction clip couple_gates",
      .saved = "x weight recurrent bias lengths hidden cell peepholes"};
  Direction direction = Direction::forward;
  std::optional<double> clip;
  bool couple_gates = false;

  CellRule rule() const { return {true, direction, clip, couple_gates, false}; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

/// An LSTM whose recurrent weight [D * 4 * H, H] is in the format bits8, and which rounds its
/// hidden state for that product as `block_linear` does. x [T, N, D * 4 * H] is what the input and
/// both biases add to the gates.
struct BlockLstm {
  static constexpr OpNames names{
      .op = "block_lstm",
      .inputs = "x recurrent scales zero_points? lengths? hidden? cell? peepholes?",
      .outputs = "y last_hidden last_cell",
      .attributes = "direction clip couple_gates"};
  /// The others are where Lstm has them.
  enum Input : uint8_t { recurrent = 1, scales, zero_points };
  Lstm layer;

  static BlockGeometry weight(DescSpan in) {
    return {BlockFormat::bits8, in[recurrent], in[scales], in[zero_points]};
  }
  RecurrentGeometry geometry(const Shape& x) const;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

struct Gru {
  static constexpr OpNames names{.op = "gru",
                                 .inputs = "x weight recurrent bias? lengths? hidden?",
                                 .outputs = "y last_hidden",
                                 .attributes = "direction clip linear_before_reset",
                                 .saved = "x weight recurrent bias lengths hidden"};
  Direction direction = Direction::forward;
  std::optional<double> clip;
  bool linear_before_reset = false;

  CellRule rule() const { return {false, direction, clip, false, linear_before_reset}; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

/// The gradients of a layer's inputs, from the record that InTraining gives.
Arrays gradient_from_record(const CellRule& rule, const GradientArgs& args, const NDArray& record);

/// A layer that also gives what its gradient needs, the *record* [D, T, N, (G + 2) * H]. A row of
/// that is zero past its item's end, and otherwise holds, in blocks of H:
///
///   sums     of the G gates, before the clip, without peepholes and without `inner`
///   inner    an LSTM's cell before the step; a GRU's recurrent product for its last gate if that
///            comes before the reset, and else the operand of that product
///   hidden   the state before the step
///
/// `lstm` and `gru` call it in place of their own operator where a gradient may be asked for.
template <class Layer>
struct InTraining {
  static constexpr bool is_lstm = std::is_same_v<Layer, Lstm>;
  static constexpr OpNames names{
      .op = is_lstm ? "lstm_training" : "gru_training",
      .inputs = Layer::names.inputs,
      .outputs = is_lstm ? "y last_hidden last_cell record" : "y last_hidden record",
      .attributes = Layer::names.attributes,
      .saved = "x weight recurrent lengths peepholes record",
      .untracked = "record"};
  static constexpr OpTraits traits{.is_internal = true};
  Layer layer;

  CellRule rule() const { return layer.rule(); }

  Descs infer(DescSpan in) const {
    Descs out = layer.infer(in);
    const RecurrentGeometry g(in[RecurrentInput::x].shape, in[RecurrentInput::recurrent].shape,
                              layer.direction);
    out.emplace_back(Shape{g.passes, g.steps, g.items, g.record_width()}, out[0].dtype);
    return out;
  }
  void reference(Inputs in, Outputs out) const { layer.reference(in, out); }
  Arrays gradient(const GradientArgs& args) const {
    return gradient_from_record(rule(), args, args.outputs.back());
  }
  Rounding rounding(Inputs in) const { return layer.rounding(in); }
  double flops(DescSpan in, DescSpan out) const { return layer.flops(in, out); }
};

/// Walks the steps of a record backwards. A row of `slopes` [D, T, N, ...] is zero past its item's
/// end, and otherwise holds the gradients of the sums. A GRU's goes on with that of `inner`, and
/// that of an LSTM with peepholes with the step's share of theirs.
struct RecurrentBackward {
  static constexpr OpNames names{
      "recurrent_backward", "dy record recurrent peepholes? lengths? dlast_hidden dlast_cell?",
      "slopes dhidden dcell", "is_lstm direction clip couple_gates linear_before_reset"};
  static constexpr OpTraits traits{.is_internal = true};
  /// The others are where a layer has them, with the states' gradients in place of the states.
  enum Input : uint8_t { dy, record, peepholes = 3 };
  CellRule rule;

  RecurrentGeometry geometry(const Shape& y, const Shape& recurrent) const {
    return {{y[0], y[2], 0}, recurrent, rule.direction};
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

}  // namespace tenon
