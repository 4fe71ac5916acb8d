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

  int64_t steps;
  int64_t items;
  int64_t inputs;
  int64_t passes;
  int64_t units;
  int64_t width;  ///< The units of all gates.
  bool is_reversed;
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

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

}  // namespace tenon
