#pragma once

#include "backends/native/conv/direct/pixels.hpp"

// The vector loops of Winograd's F(4, taps) along one axis. Channels lie side by side.

namespace tenon::native::winograd {

inline constexpr int64_t signal_tile = 4;

/// The outputs of one tile.
struct SignalTile {
  direct::Pixels<float> y;
  direct::Pixels<const float> addend;
  const float* bias;  ///< Or null.
  int64_t count;
  int64_t channels;
  direct::Bounds bounds;
};

struct SignalRoutines {
  /// Takes the samples that `x` points to, one for each point, to the points.
  void (*window)(const float* const* x, int64_t channels, float* to, int64_t point_stride);
  /// The same for `size` filters, of which `taps` points to each tap.
  void (*filters)(const float* const* taps, int64_t size, float* to, int64_t point_stride);
  void (*output)(const float* from, int64_t point_stride, const SignalTile& tile);
};

/// For 3 or 4 taps.
const SignalRoutines& signal_routines(int64_t taps);

}  // namespace tenon::native::winograd
