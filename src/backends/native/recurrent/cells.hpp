#pragma once

#include <cstdint>

// The elementwise part of one step of one item.

namespace tenon::native {

/// Gates lie one after another, `units` apart.
template <class T>
struct CellStep {
  int64_t units;
  T clip;               ///< Infinity for none.
  const T* from_x;      ///< The gates' shares from x, with their bias.
  const T* from_state;  ///< Those from the hidden state, with theirs.
  T* hidden;
};

template <class T>
struct Cells {
  /// Advances the cell and the hidden state. `peepholes` may be null.
  void (*lstm)(const CellStep<T>& step, T* cell, const T* peepholes, bool couple_gates);
  /// Writes the hidden state times the reset gate.
  void (*gru_reset)(const CellStep<T>& step, T* reset_state);
  /// Advances the hidden state.
  void (*gru)(const CellStep<T>& step, bool linear_before_reset);
};

template <class T>
Cells<T> find_cells();

}  // namespace tenon::native
