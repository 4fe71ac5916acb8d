#pragma once

#include <cstdint>

// The elementwise part of one step of one item.

namespace tenon::native {

/// Gates lie one after another, `units` apart.
struct CellStep {
  int64_t units;
  float clip;               ///< Infinity for none.
  const float* from_x;      ///< The gates' shares from x, with their bias.
  const float* from_state;  ///< Those from the hidden state, with theirs.
  float* hidden;
};

/// Advances the cell and the hidden state. `peepholes` may be null.
void lstm_step(const CellStep& step, float* cell, const float* peepholes, bool couple_gates);

/// Writes the hidden state times the reset gate.
void gru_reset(const CellStep& step, float* reset_state);

/// Advances the hidden state.
void gru_step(const CellStep& step, bool linear_before_reset);

}  // namespace tenon::native
