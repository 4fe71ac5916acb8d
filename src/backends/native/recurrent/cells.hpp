#pragma once

#include <cstdint>

// The elementwise part of one step of one item.

namespace tenon::native {

/// Rows are those that InTraining and RecurrentBackward describe, in blocks of `units`.
template <class T>
struct CellStep {
  int64_t units;
  T clip;  ///< Infinity for none.
  bool couple_gates;
  bool linear_before_reset;
  const T* peepholes;  ///< Or null.
  /// The state, or on the way back its gradient. Both are changed in place.
  T* hidden = nullptr;
  T* cell = nullptr;
  /// The way forward reads only the sums, and a GRU's inner block.
  const T* record = nullptr;

  /// The way forward writes the new hidden state here too.
  T* y = nullptr;
  /// The record's blocks after the sums, which get the old state; null if it is not kept.
  T* old_state = nullptr;

  const T* dy = nullptr;
  T* slopes = nullptr;
  /// The rows of a later call, which are fetched meanwhile.
  struct {
    const T* record;
    const T* dy;
    const T* slopes;
  } ahead = {};
};

template <class T>
struct Cells {
  using Function = void (*)(const CellStep<T>& step);

  Function lstm;
  /// Writes the hidden state times the reset gate.
  void (*gru_reset)(const CellStep<T>& step, T* reset_state);
  Function gru;

  /// These write the slopes, and leave of the hidden state's gradient what passes no weights.
  Function lstm_backward = nullptr;
  Function gru_backward = nullptr;
  /// Where the reset comes first, its slope has to wait for that of the inner block.
  Function gru_reset_backward = nullptr;
};

template <class T>
Cells<T> find_cells();

}  // namespace tenon::native
