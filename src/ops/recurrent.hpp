#pragma once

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
