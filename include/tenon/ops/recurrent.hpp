#pragma once

#include <optional>

#include "tenon/ndarray.hpp"

// Shapes and the order of gates are ONNX's. T counts steps, N items, I inputs, H hidden units and
// D directions. An LSTM has G = 4 gates: input, output, forget, cell. A GRU has G = 3: update,
// reset, hidden.

namespace tenon {

enum class Direction : uint8_t { forward, reverse, bidirectional };

struct RecurrentWeights {
  NDArray input = {};      ///< [D, G * H, I]
  NDArray recurrent = {};  ///< [D, G * H, H]
  NDArray bias = {};       ///< [D, 2 * G * H], the input's and then the recurrent one; optional.
  NDArray peepholes = {};  ///< [D, 3 * H], for an LSTM's first three gates; optional.
};

/// What a layer remembers between steps. A part that is left out starts as zeros.
struct RecurrentState {
  NDArray hidden = {};  ///< [D, N, H]
  NDArray cell = {};    ///< [D, N, H], for an LSTM.
};

struct RecurrentOptions {
  Direction direction = Direction::forward;
  RecurrentState initial = {};
  /// Integers [N], each item's number of steps. After them its y is 0 and its state stays.
  NDArray lengths = {};
  std::optional<double> clip = {};  ///< Bounds the magnitude of each gate before its activation.
  bool batch_first = false;         ///< x is [N, T, I], y is [N, T, D, H] and states are [N, D, H].
  /// For a GRU: the reset gate scales the recurrent product, as in PyTorch, not the state before
  /// it.
  bool linear_before_reset = false;
  bool couple_gates = false;  ///< For an LSTM: the forget gate is 1 minus the input gate.
};

struct RecurrentResult {
  NDArray y;             ///< [T, D, N, H], the hidden state after each step.
  RecurrentState state;  ///< After the last step.
};

/// Runs one layer of long short-term memory over x [T, N, I]. `out` is for y.
TENON_API RecurrentResult lstm(const NDArray& x, const RecurrentWeights& weights,
                               const RecurrentOptions& options = {}, const Output& out = {});

/// Runs one layer of gated recurrent units over x [T, N, I]. `out` is for y.
TENON_API RecurrentResult gru(const NDArray& x, const RecurrentWeights& weights,
                              const RecurrentOptions& options = {}, const Output& out = {});

}  // namespace tenon
